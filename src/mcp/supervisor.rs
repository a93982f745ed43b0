//! Starts a server, watches it, and starts it again for as long as it is wanted.

use std::{convert::Infallible, process::Stdio, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use futures::{FutureExt, future::BoxFuture};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Json, Session, State, Supervision, Tunnel,
    connection::Connection,
    lines,
    remote::{Remote, Tools},
};
use crate::{
    config::desired::{Server, Transport},
    domain::{log_file::LogFile, names::BridgeId, redact},
    mcp::process,
    platform::process::Child,
    policy::backoff::Restarts,
};

pub struct Supervisor {
    pub id: BridgeId,
    pub server: Arc<Server>,
    pub with: Supervision,
    pub state: watch::Sender<State>,
    pub push: mpsc::Sender<Json>,
    pub tunnel: Option<Tunnel>,
    pub stop: CancellationToken,
}

impl Supervisor {
    pub async fn run(self) {
        let log = LogFile::new(&self.with.state_dir, &self.id);
        let mut restarts = Restarts::default();
        while !self.stop.is_cancelled() {
            let began = Instant::now();
            let (outgoing, queue) = mpsc::channel(256);
            let push = self
                .server
                .push
                .clone()
                .map(|method| (method, self.push.clone()));
            let connection = Arc::new(Connection::new(outgoing, push, log.clone()));
            let mut child = None;
            let ended = self
                .stop
                .run_until_cancelled(self.serve(&connection, queue, &mut child, &log))
                .await;
            let mut why = ended.map_or("it was stopped".into(), |Err(error)| format!("{error:#}"));
            connection.close(&why);
            if let Some(mut child) = child {
                // Its input is closed now, which is how MCP asks a server to leave.
                if let Ok(Ok(status)) =
                    timeout(Duration::from_millis(200), child.process.wait()).await
                {
                    why = format!("{why} ({status})");
                }
                child.stop().await;
            }
            if self.stop.is_cancelled() {
                break;
            }
            let why = log.explain(&redact::text(&why));
            tracing::warn!(skill = &*self.id, why, "the server is down");
            let pause = restarts.pause(began.elapsed());
            // After a first failure, calls can wait for the new start.
            let was_up =
                matches!(*self.state.borrow(), State::Ready(_)) && pause <= Duration::from_secs(1);
            self.set(if was_up {
                State::Starting
            } else {
                State::Failed(why)
            });
            self.stop.run_until_cancelled(sleep(pause)).await;
        }
        self.set(State::Stopped);
    }

    fn set(&self, state: State) {
        self.state.send_replace(state);
        self.with.changed.send_replace(());
    }

    async fn serve(
        &self,
        connection: &Arc<Connection>,
        queue: mpsc::Receiver<String>,
        child: &mut Option<Child>,
        log: &LogFile,
    ) -> Result<Infallible> {
        let tools = Tools::default();
        let mut pid = None;
        let carried: BoxFuture<String> = match &self.server.transport {
            Transport::Stdio(process) => {
                let mut command = process::command(process)?;
                let spawned = Child::spawn(
                    command
                        .stdin(Stdio::piped())
                        .stdout(Stdio::piped())
                        .stderr(Stdio::piped()),
                )?;
                let process = &mut child.insert(spawned).process;
                pid = process.id();
                let pipes = (
                    process.stdout.take(),
                    process.stdin.take(),
                    process.stderr.take(),
                );
                let (Some(input), Some(output), Some(errors)) = pipes else {
                    bail!("it has no pipes")
                };
                self.with.tasks.spawn(
                    self.with
                        .tasks
                        .shutdown()
                        .clone()
                        .run_until_cancelled_owned(log.clone().follow(errors)),
                );
                // A grandchild may keep the pipes open. The pause lets the last answers through.
                let exited = process
                    .wait()
                    .then(|_| sleep(Duration::from_millis(100)))
                    .map(|()| "it exited".into());
                futures::future::select(
                    lines::carry(input, output, queue, connection).boxed(),
                    exited.boxed(),
                )
                .map(|first| first.factor_first().0)
                .boxed()
            }
            Transport::Http { url, headers } => {
                let remote = Remote::new(url, headers, tools.clone())?;
                async move { remote.carry(queue, connection).await }.boxed()
            }
            Transport::Sandbox { .. } => {
                let (give, given) = oneshot::channel();
                let tunnel = self.tunnel.as_ref().context("it runs only in a sandbox")?;
                tunnel
                    .send(give)
                    .await
                    .ok()
                    .context("its sandbox is gone")?;
                let (input, output) =
                    tokio::io::split(given.await.context("its sandbox did not start it")?);
                lines::carry(input, output, queue, connection).boxed()
            }
        };
        tokio::select! {
            why = carried => bail!(why),
            ended = self.attend(connection, tools, pid) => ended,
        }
    }

    async fn attend(
        &self,
        connection: &Arc<Connection>,
        tools: Tools,
        pid: Option<u32>,
    ) -> Result<Infallible> {
        let limit = self.server.start_timeout;
        let opened = timeout(
            limit,
            Session::open(connection.clone(), tools, pid, self.server.timeout),
        )
        .await;
        let late = |_| {
            anyhow!(
                "it did not finish starting within {}; raise `start_timeout`",
                humantime::format_duration(limit)
            )
        };
        let session = Arc::new(opened.map_err(late)??);
        tracing::info!(
            skill = &*self.id,
            pid,
            tools = session.tools().len(),
            "the server is ready"
        );
        self.set(State::Ready(session.clone()));
        let mut subscription = std::pin::pin!(session.subscribe());
        loop {
            tokio::select! {
                () = &mut subscription => {}
                () = connection.lists_changed.notified() => {
                    session.refresh().await?;
                    self.with.changed.send_replace(());
                    // A server that announces a change with every list must not spin us.
                    sleep(Duration::from_millis(100)).await;
                }
                () = connection.timed_out.notified() => anyhow::ensure!(session.answers().await, "it hangs"),
            }
        }
    }
}
