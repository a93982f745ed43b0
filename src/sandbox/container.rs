//! The task that owns one container, from its creation to its removal.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use tokio::{sync::oneshot, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{runtime::Runtime, spec::Spec};
use crate::policy::backoff;

/// The first process has this many checks, with [`CHECK_INTERVAL`] before each, to open its link.
const START_CHECKS: u32 = 60;
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// A container that is left after this many tries is removed when the daemon next starts.
const REMOVAL_TRIES: u32 = 10;
const MAX_REMOVAL_PAUSE: Duration = Duration::from_secs(60);

pub struct ContainerTask {
    pub runtime: Arc<Runtime>,
    pub name: String,
    pub spec: Spec,
    /// Cancelling this removes the container. The task cancels it too, when the link ends.
    pub ended: CancellationToken,
    pub daemon_shutdown: CancellationToken,
}

impl ContainerTask {
    /// `opening` yields the link that the container's first process opens, and whatever `linked` is
    /// to be told of that. `carry` then serves the link, and the container ends with it.
    pub async fn run<Link, Opened, Carrying: Future<Output = Result<()>>>(
        self,
        opening: impl Future<Output = Result<(Link, Opened)>>,
        linked: oneshot::Sender<Result<Opened>>,
        carry: impl FnOnce(Link) -> Carrying,
    ) {
        // The process may open its link before the runtime has answered, and need not wait for that.
        let (start_sender, start_outcome) = oneshot::channel();
        let start = async {
            let outcome = self.runtime.run(&self.name, &self.spec).await;
            let started = outcome.is_ok();
            let _ = start_sender.send(outcome);
            started
        };
        let serve = async {
            let opened = tokio::select! {
                opened = opening => opened,
                Err(error) = self.watch_start(start_outcome) => Err(error),
            };
            let link = match opened {
                Ok((link, opened)) => {
                    let _ = linked.send(Ok(opened));
                    link
                }
                Err(error) => {
                    let _ = linked.send(Err(error));
                    return;
                }
            };
            let owner = &self.spec.owner;
            match carry(link).await.map_err(|error| format!("{error:#}")) {
                Ok(()) if self.ended.is_cancelled() => {}
                Ok(()) => tracing::warn!(%owner, "the sandbox has ended by itself, or was killed"),
                Err(error) => tracing::warn!(%owner, error, "the link to the sandbox broke"),
            }
        };
        let serve_and_end = async {
            self.ended.run_until_cancelled(serve).await;
            self.ended.cancel();
        };
        let (started, ()) = tokio::join!(start, serve_and_end);
        self.remove(started).await;
    }

    /// Fails when the container does, or when its process has had long enough to open the link.
    async fn watch_start(
        &self,
        start_outcome: oneshot::Receiver<Result<()>>,
    ) -> Result<Infallible> {
        start_outcome.await??;
        for _ in 0..START_CHECKS {
            sleep(CHECK_INTERVAL).await;
            if let Some(output) = self.runtime.output_if_stopped(&self.name).await? {
                bail!("the sandbox exited at once: {output}");
            }
        }
        bail!(
            "the sandbox did not call within {} seconds",
            (CHECK_INTERVAL * START_CHECKS).as_secs()
        )
    }

    async fn remove(&self, started: bool) {
        if !self.runtime.has_started() {
            return;
        }
        for tries in 1..=REMOVAL_TRIES {
            if self.runtime.remove(&self.name, started).await.is_ok() {
                return;
            }
            // A daemon that is stopping makes one more try, with no pause.
            if self.daemon_shutdown.is_cancelled() && tries > 1 {
                return;
            }
            let pause = sleep(backoff::after(tries, MAX_REMOVAL_PAUSE));
            self.daemon_shutdown.run_until_cancelled(pause).await;
        }
    }
}
