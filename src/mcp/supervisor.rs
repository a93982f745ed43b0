//! Starts a server, watches it, and publishes its state.

use std::{convert::Infallible, pin::pin, process::ExitStatus, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use tokio::{
    sync::{mpsc, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    call::RawJson,
    connection::{Connection, PushRoute},
    oauth::Authorizer,
    restart::{self, Restartable, RunOutcome},
    restart_policy::{NewCalls, Readiness},
    session::Session,
    supervision::Supervision,
    tool_list::ToolList,
    transport::{self, StartedServer},
    tunnel::{self, Tunnel},
};
use crate::{
    config::desired::{Server, Transport},
    domain::{log_file::LogFile, names::BridgeId, redact},
};

const OUTGOING_QUEUE_SIZE: usize = 256;

/// How long a server has to exit by itself before it is sent a signal.
const VOLUNTARY_EXIT_WAIT: Duration = Duration::from_millis(200);

/// Without this pause, a server that announces a change whenever it is asked for its tools would
/// keep us in a busy loop.
const PAUSE_AFTER_REFRESH: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub enum BridgeState {
    Starting,
    Ready(Arc<Session>),
    /// The server is down for this reason. It is started again, however often it fails.
    Failed(String),
    Stopped,
}

pub struct ServerSupervisor {
    pub id: BridgeId,
    pub server: Arc<Server>,
    pub tunnel: Option<Tunnel>,
    pub authorizer: Option<Arc<Authorizer>>,
    pub state: watch::Sender<BridgeState>,
    pub pushes: mpsc::Sender<RawJson>,
    pub supervision: Supervision,
    pub log: LogFile,
}

impl ServerSupervisor {
    /// Keeps the server running until `stop` is cancelled.
    pub async fn run(self, stop: &CancellationToken) {
        match &self.authorizer {
            Some(authorizer) => self.run_with_logins(authorizer, stop).await,
            None => restart::keep_running(&self, stop).await,
        }
        self.set_state(BridgeState::Stopped);
    }

    /// Connects anew after each login or logout, because a session belongs to one account.
    async fn run_with_logins(&self, authorizer: &Authorizer, stop: &CancellationToken) {
        while !stop.is_cancelled() {
            let reconnect = stop.child_token();
            let keep_login = async {
                let keeping = authorizer.keep_fresh_until_reload();
                if stop.run_until_cancelled(keeping).await.is_some() {
                    reconnect.cancel();
                    self.set_state(BridgeState::Starting);
                }
            };
            tokio::join!(restart::keep_running(self, &reconnect), keep_login);
        }
        // A rename moves the login's file as soon as the server has stopped.
        authorizer.settled().await;
    }

    fn set_state(&self, state: BridgeState) {
        self.state.send_replace(state);
        self.supervision.changed.send_replace(());
    }

    fn push_route(&self) -> Option<PushRoute> {
        Some(PushRoute {
            method: self.server.push_notification.clone()?,
            queue: self.pushes.clone(),
        })
    }

    /// Opens the transport and a session, and runs both until one of them fails. A process that
    /// this starts is left in `child`, so that the caller can stop it even if it drops this future.
    async fn serve(
        &self,
        connection: &Arc<Connection>,
        outgoing: mpsc::Receiver<String>,
        child: &mut Option<StartedServer>,
    ) -> Result<Infallible> {
        let tools = ToolList::default();
        let mut pid = None;
        let prepared;
        let transport = match &self.server.transport {
            Transport::Stdio(process) => {
                prepared = self.supervision.packages.prepare(process).await?;
                let opening = transport::open_stdio(
                    &prepared.process,
                    child,
                    &self.supervision,
                    &self.log,
                    outgoing,
                    connection,
                );
                let (transport, server_pid) = opening.await?;
                pid = server_pid;
                transport
            }
            Transport::Http { url, headers, .. } => {
                let authorizer = self.authorizer.clone();
                transport::open_http(
                    url,
                    headers,
                    authorizer,
                    tools.clone(),
                    outgoing,
                    connection,
                )?
            }
            Transport::Sandbox { command, .. } => {
                let tunnel = self.tunnel.as_ref().context("it runs only in a sandbox")?;
                tunnel::open(
                    tunnel,
                    command,
                    &self.supervision,
                    &self.log,
                    outgoing,
                    connection,
                )
                .await?
            }
        };
        tokio::select! {
            reason = transport => bail!(reason),
            failure = self.run_session(connection, tools, pid) => failure,
        }
    }

    /// Opens a session and publishes it. Then it keeps the list of tools current, and checks that
    /// the server is alive whenever a request times out.
    async fn run_session(
        &self,
        connection: &Arc<Connection>,
        tools: ToolList,
        pid: Option<u32>,
    ) -> Result<Infallible> {
        let opening = Session::open(connection.clone(), tools, pid, self.server.timeout);
        let Ok(opened) = timeout(self.server.start_timeout, opening).await else {
            let limit = humantime::format_duration(self.server.start_timeout);
            bail!("it did not finish starting within {limit}; raise `start_timeout`")
        };
        let mut session = opened?;
        session.error_inspector = self.log.inspector();
        let session = Arc::new(session);
        tracing::info!(
            skill = &*self.id,
            pid,
            tools = session.tools().len(),
            "the server is ready"
        );
        self.set_state(BridgeState::Ready(session.clone()));

        let mut subscription = pin!(session.subscribe_to_list_changes());
        loop {
            tokio::select! {
                () = &mut subscription => {}
                () = connection.lists_changed.notified() => {
                    session.refresh_tools().await?;
                    self.supervision.changed.send_replace(());
                    sleep(PAUSE_AFTER_REFRESH).await;
                }
                () = connection.request_timed_out.notified() => {
                    ensure!(session.responds_to_ping().await, "it hangs");
                }
            }
        }
    }
}

impl Restartable for ServerSupervisor {
    async fn run_once(&self, stop: &CancellationToken) -> RunOutcome {
        let (sender, outgoing) = mpsc::channel(OUTGOING_QUEUE_SIZE);
        let connection = Arc::new(Connection::new(sender, self.push_route(), self.log.clone()));
        let mut child = None;
        let serving = self.serve(&connection, outgoing, &mut child);
        let mut reason = match stop.run_until_cancelled(serving).await {
            Some(Err(error)) => format!("{error:#}"),
            None => "it was stopped".into(),
        };
        connection.close(&reason);
        if let Some(child) = child
            && let Some(status) = shut_down(child).await
        {
            reason = format!("{reason} ({status})");
        }
        if stop.is_cancelled() {
            return RunOutcome::Stopped;
        }
        let readiness = match *self.state.borrow() {
            BridgeState::Ready(_) => Readiness::WasReady,
            _ => Readiness::NeverReady,
        };
        RunOutcome::Failed { reason, readiness }
    }

    fn report_failure(&self, reason: &str, new_calls: NewCalls) {
        // A handle of its own keeps this from being quoted as the server's last line.
        LogFile::new(&self.supervision.state_dir, &self.id)
            .write(format!("nonnaclaw: the server is down: {reason}").as_bytes());
        let reason = self.log.explain(&redact::text(reason));
        tracing::warn!(skill = &*self.id, why = reason, "the server is down");
        self.set_state(match new_calls {
            NewCalls::Wait => BridgeState::Starting,
            NewCalls::Fail => BridgeState::Failed(reason),
        });
    }
}

/// Ends a server whose stdin is already closed, which is how MCP asks a server to exit. Returns its
/// exit status if it exited by itself.
async fn shut_down(mut server: StartedServer) -> Option<ExitStatus> {
    let exit = timeout(VOLUNTARY_EXIT_WAIT, server.process.wait()).await;
    server.process.stop().await;
    // Its last line usually says why it ended.
    let _ = timeout(transport::READ_TIME_AFTER_EXIT, server.logged.cancelled()).await;
    exit.ok()?.ok()
}
