//! Makes what runs equal to a config, and touches only what differs.

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use tokio::{net::TcpListener, sync::watch};

use crate::{
    channel::registry::Channels,
    config::{
        desired::Desired,
        diff::{Change, Diff, diff},
    },
    domain::owner::Owner,
    gateway::{Port, Sockets},
    http::server::ListenerHandle,
    mcp::{Bridge, Snapshot, Supervision, services::Services},
    schedule,
    store::Store,
    turn::reroute::reroute,
};

/// All that a change of the config can touch.
pub struct Targets {
    pub config: watch::Sender<Arc<Desired>>,
    pub snapshots: watch::Sender<Snapshot>,
    pub sockets: Arc<Sockets>,
    pub port: Arc<Port>,
    pub supervision: Supervision,
    pub services: Arc<Services>,
    pub channels: Arc<Channels>,
    pub store: Store,
}

pub struct Reconciler {
    targets: Targets,
    open_sockets: BTreeMap<Owner, ListenerHandle>,
    open_port: Option<OpenPort>,
    /// Present while the store has not been told of the running config.
    unsynced: Option<Unsynced>,
}

struct OpenPort {
    address: SocketAddr,
    listener: ListenerHandle,
}

/// What must be declared to the store again.
#[derive(Clone, Copy, Default)]
struct Unsynced {
    chats: bool,
    schedules: bool,
}

impl Reconciler {
    pub fn new(targets: Targets) -> Self {
        // The store may hold the chats and schedules of an earlier run.
        let unsynced = Some(Unsynced {
            chats: true,
            schedules: true,
        });
        Self {
            targets,
            open_sockets: BTreeMap::new(),
            open_port: None,
            unsynced,
        }
    }

    pub fn running(&self) -> Arc<Desired> {
        self.targets.config.borrow().clone()
    }

    /// After an error, nothing has changed.
    pub async fn apply(&mut self, new: &Desired) -> Result<Diff> {
        let old = self.running();
        let changes = diff(&old, new);

        // Only these two steps can fail, so they come first.
        let new_sockets = self.open_sockets_for(&changes)?;
        self.listen(new.settings.listen).await?;

        self.open_sockets.retain(|owner, _| {
            owner
                .group()
                .is_some_and(|name| new.groups.contains_key(name))
        });
        self.open_sockets.extend(new_sockets);
        new.redact_secrets();
        for (id, change) in &changes.services {
            self.targets.services.replace(id, change.after().cloned());
        }
        if changes.count() > 0 {
            self.publish(Arc::new(changes.apply_to(&old)), &changes);
            let unsynced = self.unsynced.get_or_insert_default();
            unsynced.chats |= !changes.channels.is_empty();
            unsynced.schedules |= !changes.schedules.is_empty();
        }
        self.sync_store().await;
        Ok(changes)
    }

    fn open_sockets_for(&self, changes: &Diff) -> Result<Vec<(Owner, ListenerHandle)>> {
        let mut opened = Vec::new();
        for (name, change) in &changes.groups {
            if matches!(change, Change::Start(_)) {
                let owner = Owner::Group(name.clone());
                let socket = self.targets.sockets.open(owner.clone());
                let socket =
                    socket.with_context(|| format!("cannot open the socket of the {owner}"))?;
                opened.push((owner, socket));
            }
        }
        Ok(opened)
    }

    /// Starts the bridges that are new or changed, and makes `desired` the running config.
    fn publish(&self, desired: Arc<Desired>, changes: &Diff) {
        let mut bridges = self.targets.snapshots.borrow().bridges.clone();
        for (id, change) in &changes.bridges {
            let previous = bridges.remove(id);
            if let Some(server) = change.after() {
                let bridge = Bridge::start(
                    id,
                    server.clone(),
                    &self.targets.supervision,
                    previous.as_deref(),
                    None,
                );
                bridges.insert(id.clone(), bridge);
            }
        }
        // There is no await between these two, so no task sees one without the other.
        self.targets.snapshots.send_replace(Snapshot {
            desired: desired.clone(),
            bridges,
        });
        self.targets.config.send_replace(desired);
    }

    /// Moves the port to `address`, or closes it. After an error it is where it was.
    async fn listen(&mut self, address: Option<SocketAddr>) -> Result<()> {
        let Some(address) = address else {
            self.open_port = None;
            return Ok(());
        };
        if self
            .open_port
            .as_ref()
            .is_some_and(|open| open.address == address)
        {
            return Ok(());
        }
        // On the same port number, the old listener would be in the way of the new one.
        let mut closed_address = None;
        if let Some(old) = self
            .open_port
            .take_if(|old| old.address.port() == address.port())
        {
            closed_address = Some(old.address);
            old.listener.abort();
            let _ = old.listener.await;
        }
        let outcome = self.bind(address).await;
        if let (Err(_), Some(old_address)) = (&outcome, closed_address) {
            let _ = self.bind(old_address).await;
        }
        outcome.with_context(|| format!("cannot listen on {address} (`daemon.listen`)"))
    }

    async fn bind(&mut self, address: SocketAddr) -> io::Result<()> {
        let listener = self.targets.port.open(TcpListener::bind(address).await?);
        self.open_port = Some(OpenPort { address, listener });
        Ok(())
    }

    pub fn store_is_behind(&self) -> bool {
        self.unsynced.is_some()
    }

    /// Tells the store of the running config, and then the channels. A full disk delays this, but
    /// it never delays the config itself, so a revocation holds even then.
    pub async fn sync_store(&mut self) {
        let Some(unsynced) = self.unsynced else {
            return;
        };
        let desired = self.running();
        let synced = self.targets.store.run(move |db| {
            if unsynced.chats {
                db.declare_chats(
                    &desired
                        .groups
                        .values()
                        .flat_map(|group| &group.chats)
                        .collect(),
                )?;
            }
            if unsynced.schedules {
                schedule::declare(db, &desired)?;
            }
            reroute(db, &desired)?;
            db.retry_sends()
        });
        if synced.await.is_err() {
            return;
        }
        self.unsynced = None;
        if unsynced.chats {
            self.targets.channels.reconcile(&self.running());
        }
    }
}
