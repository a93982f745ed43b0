//! Decides what to do after a send has failed.
//!
//! A server's error does not say whether the piece or the service is at fault. So a piece that
//! keeps failing is followed by a notice to its chat. The piece is at fault only if the notice is
//! accepted, and the piece then fails again. A later piece would show the same, but would overtake
//! it when the service has just come back.

use std::time::Duration;

use crate::policy::backoff;

pub const MAX_PAUSE: Duration = Duration::from_secs(30);

/// The back-off starts at its second step, which is half a second.
const FIRST_BACKOFF_STEP: u32 = 2;

/// While there are no attempts to count, a pause is the piece's age divided by this.
const AGE_DIVISOR: u32 = 10;

/// These take about a quarter of a minute, which outlasts a short limit on the rate of sends.
const ATTEMPTS_BEFORE_NOTICE: u32 = 6;

/// The pieces of one reply often share a fault. So for a while after one is set aside, the next
/// needs fewer attempts.
const ATTEMPTS_AFTER_SET_ASIDE: u32 = 2;
const RECENTLY_SET_ASIDE: Duration = Duration::from_mins(1);

/// A server that does not answer may deliver all that it was given, later.
const UNANSWERED_NOTICE_INTERVAL: Duration = Duration::from_hours(1);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    /// The server never saw the piece: it is down, say, or the skill has no `outbound`.
    NotTried,
    /// The server or the mapping refused the piece.
    Refused,
    /// The server was given the piece, and then hung or ended.
    Unanswered,
}

#[derive(Debug, Clone, Copy)]
pub struct SendFailure {
    pub cause: Cause,
    /// How often the piece was given to the server before this try.
    pub earlier_attempts: u32,
    /// How long the piece has been in the outbox.
    pub age: Duration,
    /// How long ago a notice about this piece was last tried.
    pub since_notice: Option<Duration>,
    /// How long ago a piece of this chat was last set aside.
    pub since_set_aside: Option<Duration>,
}

/// How long the piece waits for its next try. The later pieces of its chat wait too.
pub fn pause(failure: SendFailure) -> Duration {
    if failure.cause == Cause::NotTried {
        let shortest = backoff::after(FIRST_BACKOFF_STEP, MAX_PAUSE);
        return (failure.age / AGE_DIVISOR).clamp(shortest, MAX_PAUSE);
    }
    let step = failure.earlier_attempts.saturating_add(FIRST_BACKOFF_STEP);
    backoff::after(step, MAX_PAUSE)
}

/// Whether to try a notice now.
pub fn wants_notice(failure: SendFailure) -> bool {
    let attempts_needed = match failure.since_set_aside {
        Some(elapsed) if elapsed < RECENTLY_SET_ASIDE => ATTEMPTS_AFTER_SET_ASIDE,
        _ => ATTEMPTS_BEFORE_NOTICE,
    };
    let keeps_failing = failure.earlier_attempts.saturating_add(1) >= attempts_needed;
    let had_no_recent_notice = failure
        .since_notice
        .is_none_or(|elapsed| elapsed > UNANSWERED_NOTICE_INTERVAL);
    match failure.cause {
        Cause::NotTried => false,
        Cause::Refused => keeps_failing,
        Cause::Unanswered => keeps_failing && had_no_recent_notice,
    }
}

#[cfg(test)]
mod tests {
    use super::{Cause::*, *};

    fn failure(cause: Cause, earlier_attempts: u32, age: u64) -> SendFailure {
        SendFailure {
            cause,
            earlier_attempts,
            age: Duration::from_secs(age),
            since_notice: None,
            since_set_aside: None,
        }
    }

    #[test]
    fn a_pause_grows_to_half_a_minute() {
        let table = [
            (failure(Refused, 0, 0), 500),
            (failure(Refused, 2, 3), 2_000),
            (failure(Unanswered, u32::MAX, 600), 30_000),
            // A piece that waited for its server starts with short pauses.
            (failure(Refused, 0, 3_600), 500),
            (failure(NotTried, 0, 4), 500),
            (failure(NotTried, 0, 60), 6_000),
            (failure(NotTried, 0, 1_000_000), 30_000),
        ];
        for (failure, milliseconds) in table {
            assert_eq!(pause(failure).as_millis(), milliseconds, "{failure:?}");
        }
    }

    #[test]
    fn only_a_piece_that_keeps_failing_at_the_server_gets_a_notice() {
        let after_notice = |cause, seconds| SendFailure {
            since_notice: Some(Duration::from_secs(seconds)),
            ..failure(cause, 9, 9_000)
        };
        let after_set_aside = |seconds| SendFailure {
            since_set_aside: Some(Duration::from_secs(seconds)),
            ..failure(Refused, 1, 30)
        };
        let table = [
            (failure(NotTried, 99, 9_000), false),
            (failure(Refused, 4, 9_000), false),
            (failure(Refused, 5, 15), true),
            (failure(Unanswered, 5, 15), true),
            (after_notice(Refused, 30), true),
            (after_notice(Unanswered, 30), false),
            (after_notice(Unanswered, 3_601), true),
            (after_set_aside(2), true),
            (after_set_aside(61), false),
        ];
        for (failure, expected) in table {
            assert_eq!(wants_notice(failure), expected, "{failure:?}");
        }
    }
}
