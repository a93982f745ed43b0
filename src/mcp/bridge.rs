//! The handle through which the rest of the daemon uses a supervised server.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, mpsc, watch},
    time::timeout,
};
use tokio_util::sync::DropGuard;

use super::{
    call::{CallError, RawJson},
    oauth::{Account, Authorizer, LoginNeeded},
    session::Session,
    supervision::Supervision,
    supervisor::{BridgeState, ServerSupervisor},
    tunnel::Tunnel,
};
use crate::{
    config::desired::Server,
    domain::{log_file::LogFile, names::BridgeId},
};

/// While the queue of pushed notifications is full, nothing is read from the server, not even the
/// answers to calls. So it is larger than any real burst.
const PUSH_QUEUE_SIZE: usize = 100_000;

/// How long a new server waits for the one that it replaces to stop.
const REPLACED_SERVER_WAIT: Duration = Duration::from_secs(1);

/// The params of the notifications that a server pushes. The queue closes when the bridge stops.
pub type Pushes = Arc<Mutex<mpsc::Receiver<RawJson>>>;

/// The server runs as long as anything holds its bridge, so a call in flight outlives a reload.
pub struct Bridge {
    pub id: BridgeId,
    pub server: Arc<Server>,
    pub pushes: Pushes,
    state: watch::Receiver<BridgeState>,
    authorizer: Option<Arc<Authorizer>>,
    _stop_on_drop: DropGuard,
}

impl Bridge {
    /// Starts the server in the background. The bridge that it `replaces` gets a moment to stop
    /// first, because two copies of one server may conflict.
    pub fn start(
        id: &BridgeId,
        server: Arc<Server>,
        supervision: &Supervision,
        replaces: Option<&Self>,
        tunnel: Option<Tunnel>,
    ) -> Arc<Self> {
        let (state_sender, state) = watch::channel(BridgeState::Starting);
        let (push_sender, push_receiver) = mpsc::channel(PUSH_QUEUE_SIZE);
        let authorizer = Account::of(id, &server, &supervision.state_dir).map(|account| {
            let tasks = supervision.tasks.clone();
            Arc::new(Authorizer::new(account, tasks, supervision.changed.clone()))
        });
        let supervisor = ServerSupervisor {
            id: id.clone(),
            server: server.clone(),
            tunnel,
            authorizer: authorizer.clone(),
            state: state_sender,
            pushes: push_sender,
            supervision: supervision.clone(),
            log: LogFile::new(&supervision.state_dir, id),
        };
        let stop = supervision.tasks.shutdown().child_token();
        let stop_on_drop = stop.clone().drop_guard();
        let replaced_server_stopped = replaces.map(Self::stopped);
        supervision.tasks.spawn(async move {
            if let Some(stopped) = replaced_server_stopped {
                let _ = timeout(REPLACED_SERVER_WAIT, stopped).await;
            }
            supervisor.run(&stop).await;
        });
        Arc::new(Self {
            id: id.clone(),
            server,
            pushes: Arc::new(Mutex::new(push_receiver)),
            state,
            authorizer,
            _stop_on_drop: stop_on_drop,
        })
    }

    pub fn state(&self) -> BridgeState {
        self.state.borrow().clone()
    }

    pub fn login_needed(&self) -> Option<LoginNeeded> {
        self.authorizer.as_ref()?.login_needed()
    }

    /// Connects again, with the login that is stored now.
    pub fn reload_login(&self) {
        if let Some(authorizer) = &self.authorizer {
            authorizer.reload();
        }
    }

    /// Follows the state. This does not keep the server running.
    pub fn watch_state(&self) -> watch::Receiver<BridgeState> {
        self.state.clone()
    }

    /// Completes when the server has stopped. It does not keep the server running.
    pub fn stopped(&self) -> impl Future<Output = ()> + use<> {
        let mut state = self.state.clone();
        async move {
            let _ = state
                .wait_for(|state| matches!(state, BridgeState::Stopped))
                .await;
        }
    }

    /// The current session. This waits for a server that is starting, but fails at once for a
    /// server that is down.
    pub async fn session(&self) -> Result<Arc<Session>, CallError> {
        let mut state = self.state.clone();
        let reason = match state.wait_for(is_settled).await.as_deref() {
            Ok(BridgeState::Ready(session)) => return Ok(session.clone()),
            Ok(BridgeState::Failed(reason)) => format!("the skill `{}` is down: {reason}", self.id),
            _ => format!("the skill `{}` has stopped", self.id),
        };
        Err(CallError::NotSent(reason))
    }

    /// Calls a tool. `arguments` is one line of JSON.
    pub async fn call(&self, tool: &str, arguments: &str) -> Result<RawJson, CallError> {
        self.session().await?.call(tool, arguments, None).await
    }
}

/// Whether a caller can act on this state, or must wait for the next one.
fn is_settled(state: &BridgeState) -> bool {
    match state {
        BridgeState::Starting => false,
        // If the session is closed, the supervisor is about to notice and to change the state.
        BridgeState::Ready(session) => session.is_open(),
        BridgeState::Failed(_) | BridgeState::Stopped => true,
    }
}
