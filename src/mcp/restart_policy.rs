//! Decides what happens after a server or a helper process fails. It does no I/O and reads no
//! clock.

use std::time::Duration;

use crate::policy::backoff::Restarts;

/// Calls wait for a restart only if the pause before it is at most this long.
const MAX_PAUSE_FOR_WAITING_CALLS: Duration = Duration::from_secs(1);

/// How far a run came before it failed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Readiness {
    /// It was taking calls.
    WasReady,
    /// It failed while it started, or it is not something that takes calls.
    NeverReady,
}

/// What happens to new calls until the next run is ready.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NewCalls {
    Wait,
    Fail,
}

pub struct RestartDecision {
    /// How long to wait before the next start.
    pub pause: Duration,
    pub new_calls: NewCalls,
    /// The failures so far, including this one. The next decision starts from them.
    pub restarts: Restarts,
}

/// There is always another start, after a pause that grows while runs keep failing quickly. A
/// server that worked and restarts soon will probably work again, so calls wait for it.
pub fn after_failure(
    mut restarts: Restarts,
    ran_for: Duration,
    readiness: Readiness,
) -> RestartDecision {
    let pause = restarts.pause(ran_for);
    let new_calls = match readiness {
        Readiness::WasReady if pause <= MAX_PAUSE_FOR_WAITING_CALLS => NewCalls::Wait,
        Readiness::WasReady | Readiness::NeverReady => NewCalls::Fail,
    };
    RestartDecision {
        pause,
        new_calls,
        restarts,
    }
}

#[cfg(test)]
mod tests {
    use super::{
        NewCalls::{Fail, Wait},
        Readiness::{NeverReady, WasReady},
        *,
    };

    fn after_quick_failures(count: u32) -> Restarts {
        let mut restarts = Restarts::default();
        for _ in 0..count {
            restarts = after_failure(restarts, Duration::ZERO, NeverReady).restarts;
        }
        restarts
    }

    #[test]
    fn the_decision_follows_from_earlier_failures_and_from_how_the_run_went() {
        // Earlier failures, milliseconds run, readiness; then the pause in milliseconds, and calls.
        let cases = [
            (0, 0, NeverReady, 250, Fail),
            (0, 0, WasReady, 250, Wait),
            (1, 0, WasReady, 500, Wait),
            (2, 0, WasReady, 1_000, Wait),
            (3, 0, WasReady, 2_000, Fail),
            (6, 0, NeverReady, 16_000, Fail),
            (7, 0, NeverReady, 30_000, Fail),
            (1_000, 0, NeverReady, 30_000, Fail),
            // A run of more than five seconds resets the count.
            (7, 5_000, WasReady, 30_000, Fail),
            (7, 5_001, WasReady, 250, Wait),
            (7, 5_001, NeverReady, 250, Fail),
        ];
        for case in cases {
            let (earlier, ran_for, readiness, pause, new_calls) = case;
            let restarts = after_quick_failures(earlier);
            let decision = after_failure(restarts, Duration::from_millis(ran_for), readiness);
            assert_eq!(decision.pause, Duration::from_millis(pause), "{case:?}");
            assert_eq!(decision.new_calls, new_calls, "{case:?}");
        }
    }
}
