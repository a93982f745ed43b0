//! What is known about a batch of items, apart from the items themselves.

use std::time::Duration;

use jiff::Timestamp;

use super::overlap::Overlap;

/// A poll that takes this long is waiting for news, not working.
pub const HELD_AFTER: Duration = Duration::from_secs(1);

/// A poll that waited returns what has just come. More messages than this are a slow page of
/// history.
const MAX_AWAITED_MESSAGES: usize = 3;

#[derive(Debug, Clone, Copy)]
pub struct PollContext {
    pub phase: Phase,
    pub delivery: Delivery,
    pub repeats: Repeats,
    pub order: Order,
    /// When this poll began.
    pub started_at: Timestamp,
    /// Present if moving `$since` forward is the only way to get the next page.
    pub overlap: Option<Overlap>,
}

impl PollContext {
    /// The context of items that the server has just pushed.
    pub fn of_push(now: Timestamp) -> Self {
        Self {
            phase: Phase::Live,
            delivery: Delivery::Awaited,
            repeats: Repeats::Never,
            order: Order::Unknown,
            started_at: now,
            overlap: None,
        }
    }

    /// The context of items that were found by looking back.
    pub fn of_look_back(now: Timestamp) -> Self {
        Self {
            delivery: Delivery::Immediate,
            repeats: Repeats::Possible,
            ..Self::of_push(now)
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    /// The feed may have a chat whose old messages have not all been listed yet.
    ReadingHistory {
        /// How many polls have moved the cursor without listing a message.
        empty_polls: u32,
    },
    /// The feed is past the history of all its chats.
    Live,
}

impl Default for Phase {
    fn default() -> Self {
        Self::ReadingHistory { empty_polls: 0 }
    }
}

/// How the items arrived.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Delivery {
    /// They were already there when the poll was made.
    Immediate,
    /// An ordinary poll was held, and returned only a few. It seems to have waited for them.
    ProbablyAwaited,
    /// They were pushed, or a long poll waited for them. So they were not there before.
    Awaited,
}

impl Delivery {
    /// The delivery of `messages` by a poll that the server held.
    pub fn of_held_poll(long_poll: bool, messages: usize) -> Self {
        if long_poll {
            Self::Awaited
        } else if messages <= MAX_AWAITED_MESSAGES {
            Self::ProbablyAwaited
        } else {
            Self::Immediate
        }
    }
}

/// Whether the server may list a message that it has listed before.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Repeats {
    Possible,
    /// It has never listed a message twice, and its last list was empty.
    NotSoFar,
    /// It pushes, or the mapping says `consumes`.
    Never,
}

/// Whether the server's order shows which messages are older, even if they have no time.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Order {
    #[default]
    Unknown,
    Reliable,
}
