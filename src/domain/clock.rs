//! The clock. It is passed to whatever needs the time, so that a test can run on paused time.

use std::io;

use jiff::Timestamp;
use tokio::time::Instant;

use super::time::TimeExt;
use crate::platform::timer::Timer;

#[derive(Debug, Clone, Copy)]
pub enum Clock {
    /// The machine's wall clock.
    System,
    /// Shows `origin` at `started`, and then follows tokio's time, which a test can pause.
    Simulated { origin: Timestamp, started: Instant },
}

impl Clock {
    /// A clock that shows `origin` now.
    pub fn simulated(origin: Timestamp) -> Self {
        Self::Simulated {
            origin,
            started: Instant::now(),
        }
    }

    /// The time in whole milliseconds, so that it is the same after a trip through the store.
    pub fn now(&self) -> Timestamp {
        let exact = match self {
            Self::System => Timestamp::now(),
            Self::Simulated { origin, started } => origin.plus(started.elapsed()),
        };
        Timestamp::from_millisecond(exact.as_millisecond()).unwrap_or(exact)
    }

    /// Sleeps until `time`, or for ever without one. Time that the machine spends suspended does
    /// not count; use an [`Alarm`] where that matters.
    pub async fn sleep_until(&self, time: Option<Timestamp>) {
        match time {
            Some(time) => tokio::time::sleep(time.elapsed_since(self.now())).await,
            None => std::future::pending().await,
        }
    }

    pub fn alarm(&self) -> io::Result<Alarm> {
        match self {
            Self::System => Timer::new().map(Alarm::System),
            Self::Simulated { .. } => Ok(Alarm::Simulated(*self)),
        }
    }
}

/// Wakes at a time on the wall clock, even after a suspend or a change of the clock.
pub enum Alarm {
    System(Timer),
    Simulated(Clock),
}

impl Alarm {
    /// Sleeps until `time`, or for ever without one. It also wakes when the clock is set.
    pub async fn sleep_until(&self, time: Option<Timestamp>) -> io::Result<()> {
        match self {
            Self::System(timer) => timer.until(time).await,
            Self::Simulated(clock) => {
                clock.sleep_until(time).await;
                Ok(())
            }
        }
    }
}
