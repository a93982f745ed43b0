//! How much of the past the store keeps.

use std::time::Duration;

use jiff::Timestamp;

use crate::domain::time::TimeExt;

/// Counted for each group, so that a flood in one cannot push out another's entries.
pub const AUDIT_ENTRIES_PER_GROUP: u32 = 200_000;

/// A quiet chat's poll goes on listing its last messages, however old they are.
pub const SEEN_MESSAGES_PER_CHAT: u32 = 2000;

pub const UNDECLARED_CHATS: u32 = 5000;

/// A reply that was sent is needed for this long, to recognise its echo.
const SENT_REPLY_MARGIN: Duration = Duration::from_secs(10 * 60);

/// A reply that no terminal has shown is kept for this much longer.
const UNSENT_REPLY_MARGIN: Duration = Duration::from_secs(24 * 3600);

const USAGE_MARGIN: Duration = Duration::from_secs(365 * 24 * 3600);

/// For each kind of row, the time before which it is removed.
#[derive(Debug, Clone, Copy)]
pub struct Cutoffs {
    /// Handled messages, context, turns, finished tasks and audit entries.
    pub general: Timestamp,
    pub sent_replies: Timestamp,
    pub unsent_replies: Timestamp,
    pub usage: Timestamp,
}

impl Cutoffs {
    /// `retention` is `daemon.retention`.
    pub fn new(now: Timestamp, retention: Duration) -> Self {
        let general = now.minus(retention);
        Self {
            general,
            sent_replies: general.minus(SENT_REPLY_MARGIN),
            unsent_replies: general.minus(UNSENT_REPLY_MARGIN),
            usage: general.minus(USAGE_MARGIN),
        }
    }
}
