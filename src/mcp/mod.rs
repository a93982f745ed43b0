//! Supervised connections to skills' servers.

mod connection;
mod lines;
pub mod process;
mod remote;
pub mod rpc;
pub mod service;
pub mod services;
mod session;
mod snapshot;
mod supervisor;

use std::{sync::Arc, time::Duration};

use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio_util::sync::DropGuard;

pub use self::{
    connection::{CallError, Json, Progress},
    lines::Stream,
    session::Session,
    snapshot::{Current, Snapshot},
};
use crate::{
    config::desired::Server,
    domain::{names::BridgeId, state_dir::StateDir, tasks::Tasks},
};

/// Asks a sandbox to start a server, and to hand back its stdin and stdout.
pub type Tunnel = mpsc::Sender<oneshot::Sender<Stream>>;

/// The params of pushed notifications. It ends when its bridge has.
pub type Pushes = Arc<Mutex<mpsc::Receiver<Json>>>;

#[derive(Clone)]
pub enum State {
    Starting,
    Ready(Arc<Session>),
    /// It is tried again without end.
    Failed(String),
    Stopped,
}

/// What all supervised things share.
#[derive(Clone)]
pub struct Supervision {
    pub state_dir: StateDir,
    pub tasks: Tasks,
    /// Changes when any bridge's state or lists do.
    pub changed: watch::Sender<()>,
}

/// The server runs as long as anything holds this, so a call in flight outlives a reload.
pub struct Bridge {
    pub id: BridgeId,
    pub server: Arc<Server>,
    pub pushes: Pushes,
    state: watch::Receiver<State>,
    _stop: DropGuard,
}

impl Supervision {
    pub fn new(state_dir: StateDir) -> Self {
        Self {
            state_dir,
            tasks: Tasks::default(),
            changed: watch::Sender::default(),
        }
    }
}

impl Bridge {
    /// `replaces` gets a moment to end first, since two copies of a server may not get along.
    pub fn start(
        id: &BridgeId,
        server: Arc<Server>,
        with: &Supervision,
        replaces: Option<&Self>,
        tunnel: Option<Tunnel>,
    ) -> Arc<Self> {
        let (state, watcher) = watch::channel(State::Starting);
        // When this is full the server is not read, and so not answered; no real burst may fill it.
        let (push, pushes) = mpsc::channel(100_000);
        let stop = with.tasks.shutdown().child_token();
        let supervisor = supervisor::Supervisor {
            id: id.clone(),
            server: server.clone(),
            with: with.clone(),
            state,
            push,
            tunnel,
            stop: stop.clone(),
        };
        let previous = replaces.map(|bridge| bridge.state.clone());
        with.tasks.spawn(async move {
            if let Some(mut previous) = previous {
                let ended = previous.wait_for(|state| matches!(state, State::Stopped));
                let _ = tokio::time::timeout(Duration::from_secs(1), ended).await;
            }
            supervisor.run().await;
        });
        Arc::new(Self {
            id: id.clone(),
            server,
            pushes: Arc::new(Mutex::new(pushes)),
            state: watcher,
            _stop: stop.drop_guard(),
        })
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// Waits out a start, but reports a server that is down at once.
    pub async fn session(&self) -> Result<Arc<Session>, CallError> {
        let mut watcher = self.state.clone();
        let state = watcher.wait_for(|state| match state {
            State::Starting => false,
            // The supervisor is about to notice.
            State::Ready(session) => session.is_open(),
            _ => true,
        });
        match state.await.as_deref() {
            Ok(State::Ready(session)) => Ok(session.clone()),
            Ok(State::Failed(why)) => Err(CallError::NotSent(format!(
                "the skill `{}` is down: {why}",
                self.id
            ))),
            _ => Err(CallError::NotSent(format!(
                "the skill `{}` has stopped",
                self.id
            ))),
        }
    }

    /// `arguments` is one line of JSON.
    pub async fn call(&self, tool: &str, arguments: &str) -> Result<Json, CallError> {
        self.session().await?.call(tool, arguments, None).await
    }
}
