//! A sandbox that is running, and the host's end of the link to its agent.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::StreamExt;
use tokio::{
    io::AsyncWriteExt,
    sync::{Mutex, MutexGuard, mpsc, oneshot},
};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    sync::{CancellationToken, DropGuard},
};

use super::{
    container::ContainerTask,
    links::{LinkStream, Links},
    runtime::Runtime,
    spec::Spec,
};
use crate::{
    domain::{owner::Owner, tasks::Tasks},
    wire::{self, Order, Report},
};

const MAX_QUEUED_ORDERS: usize = 16;

/// The container is removed when this is dropped or ended, or when its agent exits.
pub struct Sandbox {
    owner: Owner,
    container: String,
    links: Arc<Links>,
    orders: mpsc::Sender<Order>,
    reports: Mutex<mpsc::Receiver<Report>>,
    ended: DropGuard,
    removed: CancellationToken,
}

impl Sandbox {
    /// Starts a container, and waits until its agent has opened the link.
    pub(super) async fn start(
        spec: Spec,
        runtime: Arc<Runtime>,
        links: Arc<Links>,
        tasks: &Tasks,
    ) -> Result<Self> {
        let ended = tasks.shutdown().child_token();
        let (order_sender, order_receiver) = mpsc::channel(MAX_QUEUED_ORDERS);
        let (report_sender, report_receiver) = mpsc::channel(1);
        let (linked_sender, linked) = oneshot::channel();
        let link = links.expect(&spec.owner, wire::AGENT_LINK);
        let opening = async { Ok((link.await.context("another sandbox took its place")?, ())) };
        let sandbox = Self {
            owner: spec.owner.clone(),
            container: runtime.new_container_name(&spec.owner),
            links,
            orders: order_sender,
            reports: Mutex::new(report_receiver),
            ended: ended.clone().drop_guard(),
            removed: CancellationToken::new(),
        };
        let task = ContainerTask {
            runtime,
            name: sandbox.container.clone(),
            spec,
            ended,
            daemon_shutdown: tasks.shutdown().clone(),
        };
        let removed = sandbox.removed.clone();
        tasks.spawn(async move {
            task.run(opening, linked_sender, |link| {
                carry(link, order_receiver, report_sender)
            })
            .await;
            removed.cancel();
        });
        linked.await.context("the daemon is stopping")??;
        Ok(sandbox)
    }

    /// The container's name.
    pub fn container(&self) -> &str {
        &self.container
    }

    /// Cancelled when the sandbox ends.
    pub fn ended(&self) -> &CancellationToken {
        self.ended.token()
    }

    /// Cancelled when the container is gone, some time after the sandbox has ended.
    pub fn removed(&self) -> &CancellationToken {
        &self.removed
    }

    pub fn is_alive(&self) -> bool {
        !self.ended().is_cancelled()
    }

    /// Removes the container, with all that runs in it.
    pub fn end(&self) {
        self.ended().cancel();
    }

    /// An order to a sandbox that has died is dropped. Its reports end then too.
    pub async fn send(&self, order: Order) {
        let _ = self.orders.send(order).await;
    }

    /// As [`Self::send`], but it never waits. An agent that has stopped reading its orders is ended.
    pub(super) fn send_or_end(&self, order: Order) {
        if self.orders.try_send(order).is_err() {
            self.end();
        }
    }

    /// Waits for the agent to open a link of this name.
    pub(super) fn expect_link(&self, name: &str) -> oneshot::Receiver<LinkStream> {
        self.links.expect(&self.owner, name)
    }

    /// The agent's reports, for one reader at a time.
    pub async fn reports(&self) -> MutexGuard<'_, mpsc::Receiver<Report>> {
        self.reports.lock().await
    }

    /// Has the agent start an MCP server.
    pub async fn start_server(&self, server: wire::Server) -> Option<ServerLinks> {
        let stdio = self.expect_link(&server.link);
        let stderr = self.expect_link(&server.stderr_link());
        let events = self.expect_link(&server.events_link());
        self.send(Order::Serve(server)).await;
        Some(ServerLinks {
            stdio: stdio.await.ok()?,
            stderr: stderr.await.ok()?,
            events: events.await.ok()?,
        })
    }
}

/// The links to an MCP server in a sandbox, as [`wire::Server`] names them.
pub struct ServerLinks {
    pub stdio: LinkStream,
    pub stderr: LinkStream,
    pub events: LinkStream,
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
