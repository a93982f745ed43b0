//! Arithmetic on times that cannot overflow, whatever a config or a server says.

use std::time::Duration;

use jiff::Timestamp;

pub trait TimeExt {
    /// This time plus `duration`, or the latest time that there is.
    fn plus(self, duration: Duration) -> Timestamp;

    /// This time minus `duration`, or the earliest time that there is.
    fn minus(self, duration: Duration) -> Timestamp;

    /// How long after `earlier` this time is. Zero if it is not after it.
    fn elapsed_since(self, earlier: Timestamp) -> Duration;
}

impl TimeExt for Timestamp {
    fn plus(self, duration: Duration) -> Timestamp {
        self.checked_add(duration).unwrap_or(Timestamp::MAX)
    }

    fn minus(self, duration: Duration) -> Timestamp {
        self.checked_sub(duration).unwrap_or(Timestamp::MIN)
    }

    fn elapsed_since(self, earlier: Timestamp) -> Duration {
        self.duration_since(earlier).try_into().unwrap_or_default()
    }
}
