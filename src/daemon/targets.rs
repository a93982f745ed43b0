//! All that a change of the config can touch.

use std::{collections::BTreeSet, sync::Arc};

use tokio::sync::watch;

use crate::{
    channel::registry::Channels,
    config::{
        desired::Desired,
        diff::{Diff, diff},
    },
    domain::names::Name,
    gateway::{Port, Sockets},
    mcp::{Bridge, Snapshot, Supervision, services::Services},
    store::Store,
    turn::active::ActiveTurns,
};

pub struct Targets {
    pub config: watch::Sender<Arc<Desired>>,
    pub snapshots: watch::Sender<Snapshot>,
    pub sockets: Arc<Sockets>,
    pub port: Arc<Port>,
    pub supervision: Supervision,
    /// The skills that have a newly installed package, and have not been started again.
    pub upgraded_skills: watch::Sender<BTreeSet<Name>>,
    pub services: Arc<Services>,
    pub channels: Arc<Channels>,
    pub turns: Arc<ActiveTurns>,
    pub store: Store,
}

impl Targets {
    pub fn running(&self) -> Arc<Desired> {
        self.config.borrow().clone()
    }

    pub fn switch_to(&self, new: &Desired) {
        self.publish(&diff(&self.running(), new));
    }

    /// Waits for a skill to be upgraded, and then starts its programs again.
    pub async fn restart_upgraded_skills(&self) {
        let mut upgraded = self.upgraded_skills.subscribe();
        let _ = upgraded.wait_for(|skills| !skills.is_empty()).await;
        let skills = self.upgraded_skills.send_replace(BTreeSet::new());
        let running = self.running();
        let mut others = Desired::clone(&running);
        others.bridges.retain(|id, _| !skills.contains(id.skill()));
        others.services.retain(|id, _| !skills.contains(id.skill()));
        self.publish(&diff(&others, &running));
    }

    /// Starts the services and bridges that are new or changed, and changes the running config.
    pub fn publish(&self, changes: &Diff) {
        if changes.count() == 0 {
            return;
        }
        for (id, change) in &changes.services {
            self.services.replace(id, change.after().cloned());
        }
        let mut bridges = self.snapshots.borrow().bridges.clone();
        for (id, change) in &changes.bridges {
            let previous = bridges.remove(id);
            self.supervision.sandboxes.hints.clear(id.skill());
            if let Some(server) = change.after() {
                let bridge = Bridge::start(
                    id,
                    server.clone(),
                    &self.supervision,
                    previous.as_deref(),
                    None,
                );
                bridges.insert(id.clone(), bridge);
            }
        }
        let desired = Arc::new(changes.apply_to(&self.running()));
        // There is no await between these two, so no task sees one without the other.
        self.snapshots.send_replace(Snapshot {
            desired: desired.clone(),
            bridges,
        });
        self.config.send_replace(desired);
    }
}
