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

/// When the clock is found further ahead than this, it may be wrong.
const MAX_TRUSTED_GAP: Duration = Duration::from_secs(24 * 3600);

/// The time that ages are counted up to. A wrong clock cannot be told from a long downtime, so this
/// follows a clock that has jumped only once that clock has kept going.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TrustedTime {
    pub time: Timestamp,
    pub jump: Option<Jump>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Jump {
    /// What the clock showed last.
    pub to: Timestamp,
    pub doubted_until: Timestamp,
}

impl TrustedTime {
    pub fn at(time: Timestamp) -> Self {
        Self { time, jump: None }
    }

    /// The trusted time when the clock shows `now`. A jump is doubted for as long as it was, but
    /// at most for `retention`: by then, all that was there before it is old by any clock.
    pub fn observe(self, now: Timestamp, retention: Duration) -> Self {
        let time = match self.jump {
            Some(jump) if now >= jump.doubted_until => jump.to,
            Some(jump) if now >= jump.to => {
                let jump = Some(Jump { to: now, ..jump });
                return Self { jump, ..self };
            }
            _ => self.time,
        };
        let gap = now.elapsed_since(time);
        if gap <= MAX_TRUSTED_GAP {
            return Self::at(now);
        }
        let jump = Some(Jump {
            to: now,
            doubted_until: now.plus(gap.min(retention)),
        });
        Self { time, jump }
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;

    /// The trusted day after each of these readings of the clock, with 30 days of retention.
    fn trusted_days<const N: usize>(readings: [i64; N]) -> [i64; N] {
        let day = |number| Timestamp::from_second(number * DAY).unwrap();
        let retention = Duration::from_secs(30 * DAY.unsigned_abs());
        let mut trusted = TrustedTime::at(day(0));
        readings.map(|reading| {
            trusted = trusted.observe(day(reading), retention);
            trusted.time.as_second() / DAY
        })
    }

    #[test]
    fn a_clock_that_is_a_year_ahead_for_a_while_ages_nothing() {
        assert_eq!(trusted_days([1, 366, 366, 367, 2]), [1, 1, 1, 1, 2]);
    }

    #[test]
    fn what_was_written_while_the_clock_was_far_behind_is_kept_for_its_whole_time() {
        assert_eq!(trusted_days([-900, 1, 30, 31]), [-900, -900, -900, 31]);
    }

    #[test]
    fn a_machine_that_runs_once_a_week_is_pruned_a_week_late() {
        assert_eq!(trusted_days([7, 14, 21, 28]), [0, 7, 14, 21]);
    }
}
