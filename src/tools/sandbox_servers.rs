//! Bridges to the servers that run inside groups' sandboxes. Each is started when it is first
//! needed.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, Weak},
};

use tokio::sync::{mpsc, oneshot, watch};

use crate::{
    config::desired::{Desired, Group, Scope, Transport},
    domain::{names::BridgeId, sync::lock},
    mcp::{Bridge, BridgeState, Supervision},
    sandbox::{
        pool::Pool,
        running::{Sandbox, ServerLinks},
    },
    wire,
};

pub struct SandboxServers {
    pool: Arc<Pool>,
    supervision: Supervision,
    started: Mutex<HashMap<BridgeId, Started>>,
    failures: Failures,
}

/// Why each server last failed. That outlasts its sandbox, until the server has started again.
type Failures = Arc<Mutex<HashMap<BridgeId, Failure>>>;

struct Failure {
    /// The group as it was then. A change to it, or to its scopes, may have been the fix.
    group: Arc<Group>,
    reason: String,
}

struct Started {
    sandbox: Weak<Sandbox>,
    bridge: Arc<Bridge>,
}

impl SandboxServers {
    pub fn new(pool: Arc<Pool>, supervision: Supervision) -> Self {
        Self {
            pool,
            supervision,
            started: Mutex::default(),
            failures: Failures::default(),
        }
    }

    /// The servers that are down, or were when their sandbox ended, each with the reason.
    pub fn failures(&self, desired: &Desired) -> BTreeMap<BridgeId, String> {
        let mut failures = lock(&self.failures);
        failures
            .retain(|_, failure| desired.groups.get(&failure.group.name) == Some(&failure.group));
        failures
            .iter()
            .map(|(id, failure)| (id.clone(), failure.reason.clone()))
            .collect()
    }

    /// The bridge to a scope's server in a group's sandbox. `None` while the group has no sandbox,
    /// and for a server that runs elsewhere.
    pub(super) fn bridge(&self, group: &Arc<Group>, scope: &Scope) -> Option<Arc<Bridge>> {
        let sandbox = self.pool.used(&group.name)?;
        let id = scope.bridge.in_sandbox_of(&group.name);
        let mut started = lock(&self.started);
        started.retain(|_, entry| {
            entry
                .sandbox
                .upgrade()
                .is_some_and(|sandbox| sandbox.is_alive())
        });
        if let Some(entry) = started.get(&id) {
            return Some(entry.bridge.clone());
        }
        let bridge = self.start(&id, scope, sandbox.clone())?;
        self.supervision.tasks.spawn_until_shutdown(record_failures(
            id.clone(),
            group.clone(),
            bridge.watch_state(),
            self.failures.clone(),
        ));
        started.insert(
            id,
            Started {
                sandbox: Arc::downgrade(&sandbox),
                bridge: bridge.clone(),
            },
        );
        Some(bridge)
    }

    fn start(&self, id: &BridgeId, scope: &Scope, sandbox: Arc<Sandbox>) -> Option<Arc<Bridge>> {
        let Transport::Sandbox { command, args, env } = scope.server.transport.clone() else {
            return None;
        };
        let server = wire::Server {
            link: format!("server-{}", scope.bridge),
            command,
            args,
            env,
        };
        let mut supervision = self.supervision.clone();
        supervision.tasks = supervision.tasks.ending_with(sandbox.ended().clone());
        let (tunnel, requests) = mpsc::channel(1);
        supervision
            .tasks
            .spawn_until_shutdown(serve_tunnel(sandbox, server, requests));
        Some(Bridge::start(
            id,
            scope.server.clone(),
            &supervision,
            None,
            Some(tunnel),
        ))
    }
}

/// Ends when the server has stopped.
async fn record_failures(
    id: BridgeId,
    group: Arc<Group>,
    mut state: watch::Receiver<BridgeState>,
    failures: Failures,
) {
    while state.changed().await.is_ok() {
        match state.borrow_and_update().clone() {
            BridgeState::Failed(reason) => {
                let group = group.clone();
                lock(&failures).insert(id.clone(), Failure { group, reason });
            }
            BridgeState::Ready(_) => {
                lock(&failures).remove(&id);
            }
            BridgeState::Starting | BridgeState::Stopped => {}
        }
    }
}

/// Starts the server each time that its bridge asks for it.
async fn serve_tunnel(
    sandbox: Arc<Sandbox>,
    server: wire::Server,
    mut requests: mpsc::Receiver<oneshot::Sender<ServerLinks>>,
) {
    while let Some(request) = requests.recv().await {
        if let Some(links) = sandbox.start_server(server.clone()).await {
            let _ = request.send(links);
        }
    }
}
