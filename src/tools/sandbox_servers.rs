//! Bridges to the servers that run inside groups' sandboxes. Each is started when it is first
//! needed.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use tokio::sync::{mpsc, oneshot};

use crate::{
    config::desired::{Scope, Transport},
    domain::{
        names::{BridgeId, Name},
        owner::Owner,
        sync::lock,
    },
    mcp::{Bridge, ServerStream, Supervision},
    sandbox::{pool::Pool, running::Sandbox},
    wire,
};

pub struct SandboxServers {
    pool: Arc<Pool>,
    supervision: Supervision,
    started: Mutex<HashMap<BridgeId, Started>>,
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
        }
    }

    /// The bridge to a scope's server in a group's sandbox. `None` while the group has no sandbox,
    /// and for a server that runs elsewhere.
    pub(super) fn bridge(&self, group: &Name, scope: &Scope) -> Option<Arc<Bridge>> {
        let sandbox = self.pool.running(&Owner::Group(group.clone()))?;
        let id = scope.bridge.in_sandbox_of(group);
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

/// Starts the server each time that its bridge asks for it.
async fn serve_tunnel(
    sandbox: Arc<Sandbox>,
    server: wire::Server,
    mut requests: mpsc::Receiver<oneshot::Sender<ServerStream>>,
) {
    while let Some(request) = requests.recv().await {
        if let Some(link) = sandbox.start_server(server.clone()).await {
            let _ = request.send(Box::new(link));
        }
    }
}
