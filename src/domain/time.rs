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

/// Milliseconds since the epoch, as the store keeps time.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub fn millis(span: std::time::Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

pub fn timestamp(millis: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(millis).unwrap_or_default()
}

/// Sleeps until a stored time, or for ever.
pub async fn sleep_until(time: Option<i64>) {
    match time {
        Some(time) => {
            tokio::time::sleep(std::time::Duration::from_millis(
                (time - now()).max(0).unsigned_abs(),
            ))
            .await
        }
        None => std::future::pending().await,
    }
}
