//! Decides how long to wait before the next poll.

use std::time::Duration;

use super::{
    context::{HELD_AFTER, Phase},
    summary::{Cursor, PollOutcome},
};
use crate::{config::types::Inbound, policy::backoff};

pub const MIN_PAUSE: Duration = Duration::from_millis(50);

/// A conversation is over after this long with no message.
const CONVERSATION_TIMEOUT: Duration = Duration::from_mins(2);

/// During a conversation, polls are this many times as frequent.
const CONVERSATION_SPEEDUP: u32 = 4;

const MAX_BACKOFF_IN_HISTORY: Duration = Duration::from_secs(3);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// `failures` is the number of polls in a row that have failed.
pub fn after_failure(inbound: &Inbound, phase: Phase, failures: u32) -> Duration {
    match phase {
        // Until a first poll works, what arrives cannot be told from history. So `every` is
        // ignored.
        Phase::ReadingHistory { .. } => backoff::after(failures, MAX_BACKOFF_IN_HISTORY),
        Phase::Live => backoff::after(failures, MAX_BACKOFF).max(inbound.every.0),
    }
}

/// `silence` is the time since a message was last received or sent, if one ever was.
pub fn after_success(
    inbound: &Inbound,
    outcome: &PollOutcome,
    poll_duration: Duration,
    silence: Option<Duration>,
) -> Duration {
    let every = inbound.every.0;
    let has_news = outcome.stored > 0;
    if outcome.summary.cursor == Cursor::MovedPastUnseen {
        return Duration::ZERO;
    }
    if !outcome.summary.caught_up {
        return MIN_PAUSE;
    }
    if inbound.long_poll {
        // A server that returns at once with nothing must not be polled in a busy loop.
        return if has_news || poll_duration > HELD_AFTER {
            Duration::ZERO
        } else {
            every.min(HELD_AFTER)
        };
    }
    if has_news || silence.is_some_and(|silence| silence < CONVERSATION_TIMEOUT) {
        (every / CONVERSATION_SPEEDUP).max(MIN_PAUSE)
    } else {
        every
    }
}
