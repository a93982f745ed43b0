//! How long to wait before trying again.

use std::time::Duration;

/// A quarter of a second after the first failure, doubling up to `cap`.
pub fn after(failures: u32, cap: Duration) -> Duration {
    (Duration::from_millis(250) * 2u32.pow(failures.saturating_sub(1).min(20))).min(cap)
}

/// Failures in a row of something that is supervised.
#[derive(Default)]
pub struct Restarts(u32);

impl Restarts {
    /// The pause before the next start. A run that lasted forgives those before it.
    pub fn pause(&mut self, ran: Duration) -> Duration {
        self.0 = if ran > Duration::from_secs(5) {
            1
        } else {
            self.0.saturating_add(1)
        };
        after(self.0, Duration::from_secs(30))
    }
}
