//! How long to wait before trying again.

use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_RESTART_PAUSE: Duration = Duration::from_secs(30);

/// More doublings than this would pass every cap, and could overflow.
const MAX_DOUBLINGS: u32 = 20;

/// A run that lasts longer than this counts as a success, however it ends.
const STABLE_RUN: Duration = Duration::from_secs(5);

/// A quarter of a second after the first failure, doubling with each further one up to `cap`.
pub fn after(failures: u32, cap: Duration) -> Duration {
    let doublings = failures.saturating_sub(1).min(MAX_DOUBLINGS);
    (FIRST_PAUSE * 2u32.pow(doublings)).min(cap)
}

/// Counts the failures in a row of something that is restarted without end.
#[derive(Default)]
pub struct Restarts {
    failures: u32,
}

impl Restarts {
    /// Notes a run that failed after it `ran` for so long, and returns the pause before the next.
    pub fn pause(&mut self, ran: Duration) -> Duration {
        if ran > STABLE_RUN {
            self.failures = 0;
        }
        self.failures = self.failures.saturating_add(1);
        after(self.failures, MAX_RESTART_PAUSE)
    }
}
