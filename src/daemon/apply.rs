//! Makes what runs equal to a config, touching only what differs.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use tokio::{net::TcpListener, sync::watch};
use tokio_util::task::TaskTracker;

use super::Parts;
use crate::{
    channel::Runner,
    config::{
        desired::Desired,
        diff::{Change, Diff, diff},
    },
    domain::{names::Name, sync::lock},
    gateway::Door,
    mcp::{Bridge, Snapshot, service::Service},
};

pub struct Reconciler {
    parts: Arc<Parts>,
    snapshots: watch::Sender<Snapshot>,
    pub channel_tasks: TaskTracker,
    doors: BTreeMap<Name, Door>,
    port: Option<(SocketAddr, Door)>,
    behind: Option<Behind>,
}

/// The store has yet to hear of a new config, and these say what of it must be declared again.
#[derive(Clone, Copy, Default)]
struct Behind {
    chats: bool,
    schedules: bool,
}

impl Reconciler {
    pub fn new(
        parts: Arc<Parts>,
        snapshots: watch::Sender<Snapshot>,
        channel_tasks: TaskTracker,
    ) -> Self {
        // The store may hold those of an earlier run.
        let behind = Some(Behind {
            chats: true,
            schedules: true,
        });
        Self {
            parts,
            snapshots,
            channel_tasks,
            doors: BTreeMap::new(),
            port: None,
            behind,
        }
    }

    /// On an error, nothing has changed.
    pub async fn apply(&mut self, new: &Desired) -> Result<Diff> {
        let (parts, old) = (self.parts.clone(), self.parts.desired());
        let changes = diff(&old, new);

        let added = changes
            .groups
            .iter()
            .filter(|(_, change)| matches!(change, Change::Start(_)));
        let open = |name: &Name| {
            parts
                .gateway
                .open_socket(name)
                .with_context(|| format!("cannot open the socket of the group {name}"))
        };
        let doors = added
            .map(|(name, _)| Ok((name.clone(), open(name)?)))
            .collect::<Result<Vec<_>>>()?;
        self.listen(new.settings.listen).await?;
        self.doors.retain(|name, _| new.groups.contains_key(name));
        self.doors.extend(doors);

        new.redact_secrets();
        for (id, change) in &changes.services {
            let mut services = lock(&parts.services);
            let previous = services.remove(id);
            if let Some(process) = change.after() {
                services.insert(
                    id.clone(),
                    Service::start(id, process.clone(), &parts.with, previous),
                );
            }
        }
        if changes.count() > 0 {
            let mut bridges = self.snapshots.borrow().bridges.clone();
            for (id, change) in &changes.bridges {
                let previous = bridges.remove(id);
                if let Some(server) = change.after() {
                    let bridge =
                        Bridge::start(id, server.clone(), &parts.with, previous.as_deref(), None);
                    bridges.insert(id.clone(), bridge);
                }
            }
            self.snapshots.send_replace(Snapshot {
                desired: Arc::new(changes.apply_to(&old)),
                bridges,
            });
            let behind = self.behind.get_or_insert_default();
            behind.chats |= !changes.channels.is_empty();
            behind.schedules |= !changes.schedules.is_empty();
        }
        self.sync_store().await;
        Ok(changes)
    }

    async fn listen(&mut self, address: Option<SocketAddr>) -> Result<()> {
        let old = self.port.as_ref().map(|(address, _)| *address);
        let Some(address) = address.filter(|address| Some(*address) != old) else {
            self.port.take_if(|_| address.is_none());
            return Ok(());
        };
        // On the same port, the old listener would be in the way.
        if let Some((_, door)) = self.port.take_if(|(old, _)| old.port() == address.port()) {
            door.abort();
            let _ = door.await;
        }
        let open = async |address| {
            TcpListener::bind(address)
                .await
                .map(|listener| (address, self.parts.gateway.open_port(listener)))
        };
        match (open(address).await, old) {
            (Ok(port), _) => self.port = Some(port),
            (Err(error), old) => {
                if let Some(old) = old.filter(|_| self.port.is_none()) {
                    self.port = open(old).await.ok();
                }
                return Err(error)
                    .with_context(|| format!("cannot listen on {address} (`daemon.listen`)"));
            }
        }
        Ok(())
    }

    pub fn store_is_behind(&self) -> bool {
        self.behind.is_some()
    }

    /// Tells the store of the config, and then the channels. A full disk delays this, but never the
    /// snapshot, so a revocation holds even then.
    pub async fn sync_store(&mut self) {
        let Some(Behind { chats, schedules }) = self.behind else {
            return;
        };
        let (parts, desired) = (&self.parts, self.parts.desired());
        let for_store = desired.clone();
        let synced = parts.store.run(move |db| {
            if chats {
                db.declare_chats(
                    &for_store
                        .groups
                        .values()
                        .flat_map(|group| &group.chats)
                        .collect(),
                )?;
            }
            if schedules {
                db.declare_schedules(&for_store.schedules)?;
            }
            db.reroute(&for_store)?;
            db.retry_sends()
        });
        if synced.await.is_err() {
            return;
        }
        self.behind = None;
        let mut runners = lock(&parts.channels);
        for (_, unwanted) in runners.extract_if(.., |name, _| !desired.channels.contains_key(name))
        {
            unwanted.stop();
        }
        for name in desired.channels.keys().filter(|_| chats) {
            let start = || {
                Runner::start(
                    name.clone(),
                    parts.dispatcher.current.clone(),
                    parts.store.clone(),
                    self.channel_tasks.clone(),
                )
            };
            runners
                .entry(name.clone())
                .or_insert_with(start)
                .follow_config();
        }
    }
}
