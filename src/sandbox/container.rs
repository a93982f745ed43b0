//! The task that owns one container, from its creation to its removal, and carries its link.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use tokio::{
    io::AsyncWriteExt,
    sync::{mpsc, oneshot},
    time::sleep,
};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    sync::CancellationToken,
};

use super::{links::LinkStream, runtime::Runtime, spec::Spec};
use crate::{
    policy::backoff,
    wire::{self, Order, Report},
};

/// The agent has this many checks, with [`CHECK_INTERVAL`] before each, to open its link.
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

/// The task's ends of the channels that join the host to the agent.
pub struct AgentChannels {
    pub link: oneshot::Receiver<LinkStream>,
    /// Hears once whether the agent has opened its link.
    pub linked: oneshot::Sender<Result<()>>,
    pub orders: mpsc::Receiver<Order>,
    pub reports: mpsc::Sender<Report>,
}

impl ContainerTask {
    pub async fn run(self, channels: AgentChannels) {
        // The agent may open its link before the runtime has answered, and need not wait for that.
        let (start_sender, start_outcome) = oneshot::channel();
        let start = async {
            let outcome = self.runtime.run(&self.name, &self.spec).await;
            let started = outcome.is_ok();
            let _ = start_sender.send(outcome);
            started
        };
        let serve = async {
            self.ended
                .run_until_cancelled(self.serve(channels, start_outcome))
                .await;
            self.ended.cancel();
        };
        let (started, ()) = tokio::join!(start, serve);
        self.remove(started).await;
    }

    async fn serve(&self, channels: AgentChannels, start_outcome: oneshot::Receiver<Result<()>>) {
        let link = tokio::select! {
            link = channels.link => link.context("another sandbox took its place"),
            Err(error) = self.watch_start(start_outcome) => Err(error),
        };
        let link = match link {
            Ok(link) => link,
            Err(error) => {
                let _ = channels.linked.send(Err(error));
                return;
            }
        };
        let _ = channels.linked.send(Ok(()));
        if let Err(error) = carry(link, channels.orders, channels.reports).await {
            let error = format!("{error:#}");
            tracing::warn!(owner = %self.spec.owner, error, "the link to the sandbox broke");
        }
    }

    /// Fails when the container does, or when its agent has had long enough to open the link.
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
            "the agent in the sandbox did not call within {} seconds",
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

/// Writes orders to the link and reads reports from it, until either direction ends.
async fn carry(
    link: LinkStream,
    mut orders: mpsc::Receiver<Order>,
    reports: mpsc::Sender<Report>,
) -> Result<()> {
    let (input, mut output) = tokio::io::split(link);
    let read = async {
        let mut lines = FramedRead::new(input, LinesCodec::new_with_max_length(wire::MAX_LINE));
        while let Some(line) = lines.next().await {
            // The parser's error is left out, since it would quote what the sandbox wrote.
            let report = serde_json::from_str(&line?)
                .ok()
                .context("the agent sent a malformed report")?;
            reports.send(report).await?;
        }
        Ok(())
    };
    let write = async {
        while let Some(order) = orders.recv().await {
            let mut line = serde_json::to_vec(&order)?;
            line.push(b'\n');
            output.write_all(&line).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = read => ended,
        ended = write => ended,
    }
}
