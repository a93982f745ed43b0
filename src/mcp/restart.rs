//! The loop that keeps a server or a helper process running.

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::restart_policy::{self, NewCalls, Readiness};
use crate::policy::backoff::Restarts;

/// Something that is started again whenever it fails.
pub trait Restartable {
    /// Starts it, and returns when it has failed or `stop` is cancelled. The loop never drops this
    /// future early, so it can clean up, and one run is over before the next one begins.
    async fn run_once(&self, stop: &CancellationToken) -> RunOutcome;

    /// Makes a failure known. This is called before the pause.
    fn report_failure(&self, reason: &str, new_calls: NewCalls);
}

pub enum RunOutcome {
    Stopped,
    Failed {
        reason: String,
        readiness: Readiness,
    },
}

/// Runs `target` again and again, until `stop` is cancelled.
pub async fn keep_running(target: &impl Restartable, stop: &CancellationToken) {
    let mut restarts = Restarts::default();
    while !stop.is_cancelled() {
        let started = Instant::now();
        let RunOutcome::Failed { reason, readiness } = target.run_once(stop).await else {
            return;
        };
        let decision = restart_policy::after_failure(restarts, started.elapsed(), readiness);
        restarts = decision.restarts;
        target.report_failure(&reason, decision.new_calls);
        stop.run_until_cancelled(sleep(decision.pause)).await;
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::RefCell, collections::VecDeque, time::Duration};

    use super::{
        Readiness::{NeverReady, WasReady},
        *,
    };

    const CLEAN_UP_TIME: Duration = Duration::from_millis(10);

    /// Fails as its script says, and then runs until it is stopped.
    struct Scripted {
        /// For each failing run, how many milliseconds it lasts and how far it comes.
        script: RefCell<VecDeque<(u64, Readiness)>>,
        created: Instant,
        events: RefCell<Vec<String>>,
    }

    impl Scripted {
        fn new(script: &[(u64, Readiness)]) -> Self {
            Self {
                script: RefCell::new(script.iter().copied().collect()),
                created: Instant::now(),
                events: RefCell::default(),
            }
        }

        fn record(&self, event: &str) {
            let millis = self.created.elapsed().as_millis();
            self.events.borrow_mut().push(format!("{millis} {event}"));
        }
    }

    impl Restartable for Scripted {
        async fn run_once(&self, stop: &CancellationToken) -> RunOutcome {
            self.record("start");
            let next_run = self.script.borrow_mut().pop_front();
            let Some((millis, readiness)) = next_run else {
                stop.cancelled().await;
                sleep(CLEAN_UP_TIME).await;
                self.record("cleaned up");
                return RunOutcome::Stopped;
            };
            sleep(Duration::from_millis(millis)).await;
            let reason = "crash".into();
            RunOutcome::Failed { reason, readiness }
        }

        fn report_failure(&self, reason: &str, new_calls: NewCalls) {
            self.record(&format!("{reason}: {new_calls:?}"));
        }
    }

    /// Runs the loop, stops it after `stop_at` milliseconds, and returns what happened when.
    async fn events_of(script: &[(u64, Readiness)], stop_at: u64) -> Vec<String> {
        let target = Scripted::new(script);
        let stop = CancellationToken::new();
        let run = async {
            keep_running(&target, &stop).await;
            target.record("end");
        };
        let stop_later = async {
            sleep(Duration::from_millis(stop_at)).await;
            stop.cancel();
        };
        tokio::join!(run, stop_later);
        target.events.into_inner()
    }

    #[tokio::test(start_paused = true)]
    async fn the_pause_doubles_until_a_run_lasts() {
        let script = [(0, NeverReady), (0, NeverReady), (60_000, WasReady)];
        let expected = [
            "0 start",
            "0 crash: Fail",
            "250 start",
            "250 crash: Fail",
            "750 start",
            "60750 crash: Wait",
            "61000 start",
            "70010 cleaned up",
            "70010 end",
        ];
        assert_eq!(events_of(&script, 70_000).await, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn calls_stop_waiting_for_a_server_that_keeps_crashing() {
        let mut events = events_of(&[(100, WasReady); 4], 10_000).await;
        events.retain(|event| event.contains("crash"));
        let expected = [
            "100 crash: Wait",
            "450 crash: Wait",
            "1050 crash: Wait",
            "2150 crash: Fail",
        ];
        assert_eq!(events, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn the_loop_never_gives_up() {
        let events = events_of(&[(0, NeverReady); 100], 3_600_000).await;
        let starts = events.iter().filter(|event| event.ends_with("start"));
        assert_eq!(starts.count(), 101);
    }

    #[tokio::test(start_paused = true)]
    async fn a_stop_during_a_run_waits_for_the_clean_up_and_is_no_failure() {
        let expected = ["0 start", "110 cleaned up", "110 end"];
        assert_eq!(events_of(&[], 100).await, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn a_stop_during_the_pause_ends_the_loop_at_once() {
        let expected = ["0 start", "0 crash: Fail", "100 end"];
        assert_eq!(events_of(&[(0, NeverReady)], 100).await, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_starts_after_a_stop() {
        let target = Scripted::new(&[]);
        let stop = CancellationToken::new();
        stop.cancel();
        keep_running(&target, &stop).await;
        assert!(target.events.into_inner().is_empty());
    }
}
