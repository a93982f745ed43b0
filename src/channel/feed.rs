//! One source of messages: a chat that is polled on its own, a poll for all chats, or pushes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Runner,
    intake::{Intake, Taken},
    line::{Line, Page},
    poll::{HELD, Poller},
    sift::Circumstances,
};
use crate::{
    config::types::Inbound,
    domain::{audit::AuditKind, names::ChatId, time::now},
    policy::backoff,
};

const FASTEST: Duration = Duration::from_millis(50);

/// A conversation is over after this long in silence.
const LIVELY: i64 = 120_000;

#[derive(Default, Clone)]
pub struct Health {
    /// It has got past what was there before, or has failed once.
    pub ready: bool,
    pub error: Option<String>,
    /// When the last poll that worked began.
    pub polled: i64,
    /// The server has been holding the current poll for a while.
    pub holding: bool,
    /// Counts changes of the mapping or its chats, after each of which there may be history to pass.
    pub edition: u64,
}

pub struct Feed {
    /// The chat, or for all of its chats the skill.
    pub key: String,
    pub chat: Option<ChatId>,
    pub health: watch::Sender<Health>,
    pub poke: Notify,
    pub stop: CancellationToken,
    pub last_activity: AtomicI64,
}

impl Feed {
    pub async fn run(self: Arc<Self>, runner: Arc<Runner>) {
        let mut poller = Poller::new(&self, &runner);
        let (mut failures, mut edition) = (0, 0);
        while let Some(line) = runner.line().filter(|_| !self.stop.is_cancelled()) {
            let Ok(inbound) = line.inbound().cloned() else {
                break;
            };
            let latest = self.health.borrow().edition;
            if latest != edition {
                edition = latest;
                poller.start_over();
            }
            if inbound.notification.is_some() {
                self.listen(line, &runner).await;
                continue;
            }
            let (began, clock) = (now(), Instant::now());
            let outcome = poller.poll(&line).await;
            drop(line);
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            let pause = match &outcome {
                // Until a first poll works, what arrives cannot be told from history.
                Err(_) if !poller.primed => backoff::after(failures, Duration::from_secs(3)),
                Err(_) => backoff::after(failures, Duration::from_secs(5)).max(inbound.every.0),
                Ok(None) => Duration::ZERO,
                Ok(Some(taken)) => self.pause_after(&inbound, taken, clock.elapsed()),
            };
            if let Some(outcome) = outcome.transpose() {
                self.report(
                    &runner,
                    began,
                    outcome,
                    poller.primed && self.health.borrow().edition == edition,
                );
            }
            if !pause.is_zero() {
                self.stop
                    .run_until_cancelled(timeout(pause, self.poke.notified()))
                    .await;
            }
        }
    }

    fn pause_after(&self, inbound: &Inbound, taken: &Taken, took: Duration) -> Duration {
        let lively = taken.new > 0 || now() - self.last_activity.load(Ordering::Relaxed) < LIVELY;
        match inbound.long_poll {
            _ if taken.moved => Duration::ZERO,
            _ if !taken.caught_up => FASTEST,
            true if taken.new > 0 || took > HELD => Duration::ZERO,
            true => inbound.every.0.min(HELD),
            false if lively => (inbound.every.0 / 4).max(FASTEST),
            false => inbound.every.0,
        }
    }

    fn report(&self, runner: &Runner, began: i64, outcome: Result<Taken>, ready: bool) {
        if outcome.as_ref().is_ok_and(|taken| taken.new > 0) {
            self.last_activity.store(now(), Ordering::Relaxed);
        }
        let worked = outcome.is_ok();
        let error = outcome.map_or_else(
            |error| Some(format!("{error:#}")),
            |taken| taken.problems.into_iter().next(),
        );
        self.health.send_modify(|health| {
            if error.is_some() && health.error.is_none() && !self.stop.is_cancelled() {
                // The cause may quote a message of an undeclared chat, so it stays out of logs.
                tracing::warn!(
                    skill = &*runner.skill,
                    "reading messages fails; `nonnaclaw status` says why"
                );
                runner
                    .store
                    .audit("", AuditKind::Error, &self.key, "reading messages fails");
            }
            health.ready |= ready || error.is_some();
            health.error = error;
            health.holding = false;
            if worked {
                health.polled = began;
            }
        });
    }

    /// Stores pushed messages until the bridge is replaced or the feed is stopped.
    async fn listen(&self, line: Line, runner: &Runner) {
        let pushes = line.bridge.pushes.clone();
        drop(line);
        self.health.send_modify(|health| health.ready = true);
        let mut pushes = pushes.lock().await;
        loop {
            let mut batch = Vec::new();
            tokio::select! {
                biased;
                _ = pushes.recv_many(&mut batch, 256) => {}
                () = self.stop.cancelled() => return,
            };
            let Some(line) = runner.line().filter(|_| !batch.is_empty()) else {
                return sleep(FASTEST).await;
            };
            let mut all = Page::default();
            for params in &batch {
                match line.read_push(params).await {
                    Ok(page) => {
                        all.items.extend(page.items);
                        all.problems.extend(page.problems);
                    }
                    Err(error) => all.problems.push(format!("{error:#}")),
                }
            }
            let how = Circumstances {
                awaited: true,
                once: true,
                looked: now(),
                ..Circumstances::default()
            };
            let mut taken = Intake::new(&line, runner, &self.key, how)
                .take(all.items)
                .await;
            taken.problems.extend(all.problems);
            self.report(runner, now(), Ok(taken), true);
        }
    }
}
