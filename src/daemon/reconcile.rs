//! Makes what runs equal to a config, and touches only what differs.

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use tokio::net::TcpListener;

use super::{handover, rename, targets::Targets};
use crate::{
    config::{
        desired::Desired,
        diff::{Change, Diff, diff},
        rename::Rename,
    },
    domain::{names::Name, state_dir::StateDir},
    http::server::ListenerHandle,
    memory::import::import_once,
    schedule,
    store::Db,
    turn::reroute::reroute,
};

pub struct Reconciler {
    targets: Targets,
    open_sockets: BTreeMap<Name, ListenerHandle>,
    open_port: Option<OpenPort>,
    /// Present while the store has not been told of the running config.
    unsynced: Option<Unsynced>,
    has_applied: bool,
}

struct OpenPort {
    address: SocketAddr,
    listener: ListenerHandle,
}

/// What must be declared to the store again.
#[derive(Clone, Copy, Default)]
pub struct Unsynced {
    chats: bool,
    schedules: bool,
}

impl Unsynced {
    pub const ALL: Self = Self {
        chats: true,
        schedules: true,
    };
}

impl Reconciler {
    pub fn new(targets: Targets) -> Self {
        // The store may hold the chats and schedules of an earlier run.
        let unsynced = Some(Unsynced::ALL);
        Self {
            targets,
            open_sockets: BTreeMap::new(),
            open_port: None,
            unsynced,
            has_applied: false,
        }
    }

    pub fn running(&self) -> Arc<Desired> {
        self.targets.running()
    }

    pub async fn restart_upgraded_skills(&self) {
        self.targets.restart_upgraded_skills().await;
    }

    /// After an error, nothing has changed.
    pub async fn apply(&mut self, new: &Desired) -> Result<Diff> {
        let old = self.running();
        let changes = diff(&old, new);

        // Only these steps can fail, so they come first.
        let renames = self.pending_renames(new).await?;
        let new_sockets = self.open_sockets_for(&changes)?;
        self.listen(new.settings.listen).await?;
        if !renames.is_empty() {
            self.rename(&renames).await?;
        }

        self.open_sockets
            .retain(|name, _| new.groups.contains_key(name));
        self.open_sockets.extend(new_sockets);
        new.redact_secrets();
        if renames.is_empty() {
            self.targets.publish(&changes);
        } else {
            self.targets.switch_to(new);
        }
        self.has_applied = true;
        if changes.count() > 0 {
            let unsynced = self.unsynced.get_or_insert_default();
            unsynced.chats |= !changes.channels.is_empty();
            unsynced.schedules |= !changes.schedules.is_empty();
        }
        self.sync_store().await;
        Ok(changes)
    }

    async fn pending_renames(&self, new: &Desired) -> Result<Vec<Rename>> {
        let renames = new.settings.renames.clone();
        // A reload that renames nothing must not depend on the store.
        if renames.is_empty() && self.has_applied {
            return Ok(Vec::new());
        }
        let running = self.running();
        let store = &self.targets.store;
        store
            .run(move |db| rename::pending(db, &running, &renames))
            .await
    }

    /// After an error, the old config runs as it did.
    async fn rename(&mut self, renames: &[Rename]) -> Result<()> {
        let old = self.running();
        self.unsynced.get_or_insert_default().chats = true;
        let outcome = handover::run(&self.targets, renames).await;
        // At a start there is no old config, and the store must not be told of an empty one.
        if outcome.is_err() && self.has_applied {
            let _ = self.listen(old.settings.listen).await;
            self.targets.switch_to(&old);
            self.sync_store().await;
        }
        outcome.context("cannot apply `renamed_from`")
    }

    fn open_sockets_for(&self, changes: &Diff) -> Result<Vec<(Name, ListenerHandle)>> {
        let mut opened = Vec::new();
        for (name, change) in &changes.groups {
            if matches!(change, Change::Start(_)) {
                let socket = self.targets.sockets.open(name.clone());
                let socket = socket
                    .with_context(|| format!("cannot open the socket of the group {name}"))?;
                opened.push((name.clone(), socket));
            }
        }
        Ok(opened)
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
        let synced = self
            .targets
            .store
            .run(move |db| declare_to_store(db, &desired, unsynced));
        if synced.await.is_err() {
            return;
        }
        self.unsynced = None;
        if unsynced.chats {
            self.targets.channels.reconcile(&self.running());
        }
    }
}

/// Brings what is stored in line with `desired`.
pub fn declare_to_store(db: &Db, desired: &Desired, unsynced: Unsynced) -> Result<()> {
    db.finish_renames()?;
    let state_dir = StateDir::new(&desired.settings.state_dir);
    for group in desired.groups.keys() {
        import_once(db, &state_dir, group, &desired.settings.zone)?;
    }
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
        schedule::declare(db, desired)?;
    }
    schedule::follow_chats(db, desired)?;
    reroute(db, desired)?;
    db.retry_sends()
}
