//! Keeps each owner's sandbox running between uses, within `sandbox.max_running` and
//! `sandbox.idle`.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use futures::future::OptionFuture;
use tokio::{
    sync::{Notify, oneshot, watch},
    time::{Instant, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    blueprint::Blueprint,
    disk::{DiskWatch, Ledger},
    links::Links,
    running::Sandbox,
    runtime::Runtime,
};
use crate::{
    config::live::LiveConfig,
    domain::{owner::Owner, state_dir::StateDir, sync::lock, tasks::Tasks},
};

/// A new sandbox is used after this long, even if its group's files are not measured yet.
const FIRST_MEASUREMENT_WAIT: Duration = Duration::from_millis(100);

pub struct Pool {
    runtime: Arc<Runtime>,
    links: Arc<Links>,
    config: LiveConfig,
    tasks: Tasks,
    state: Mutex<State>,
    ledger: Arc<Ledger>,
    /// Notified when a lease ends.
    released: Notify,
}

#[derive(Default)]
struct State {
    running: HashMap<Owner, Entry>,
    /// The owners whose sandbox is in use, or is being started for use.
    leased: HashSet<Owner>,
    /// For each owner, the token that is cancelled when its last container is gone.
    removals: HashMap<Owner, CancellationToken>,
}

struct Entry {
    sandbox: Arc<Sandbox>,
    blueprint: Blueprint,
    last_used: Instant,
    is_leased: watch::Sender<bool>,
}

/// While this lives, the pool does not remove the owner's sandbox. An owner has one at a time.
pub struct Lease<'a> {
    pool: &'a Pool,
    blueprint: Blueprint,
}

impl Pool {
    pub fn new(runtime: Arc<Runtime>, links: Arc<Links>, config: LiveConfig, tasks: Tasks) -> Self {
        Self {
            runtime,
            links,
            config,
            tasks,
            state: Mutex::default(),
            ledger: Arc::default(),
            released: Notify::new(),
        }
    }

    /// The owner's sandbox, if it has one that is alive.
    pub fn running(&self, owner: &Owner) -> Option<Arc<Sandbox>> {
        let state = lock(&self.state);
        let sandbox = &state.running.get(owner)?.sandbox;
        sandbox.is_alive().then(|| sandbox.clone())
    }

    /// What is wrong with the size of the group's files, as a whole clause with no text of theirs.
    pub fn disk_problem(&self, group: &str) -> Option<String> {
        let desired = self.config.get();
        let group = desired.groups.get(group)?;
        let state_dir = StateDir::new(&desired.settings.state_dir);
        let problem = self.ledger.problem(state_dir, group, &self.tasks)?;
        Some(problem.to_string())
    }

    /// Takes a place in the pool. If the pool is full, the sandbox that has been idle longest ends.
    pub fn lease(&self, blueprint: Blueprint) -> Lease<'_> {
        lock(&self.state).leased.insert(blueprint.owner());
        self.evict();
        Lease {
            pool: self,
            blueprint,
        }
    }

    /// Ends sandboxes when they have been idle too long, or a reload has outdated them. Never
    /// returns.
    pub async fn evict_idle_sandboxes(&self) {
        let mut config = self.config.subscribe();
        loop {
            let next_expiry = self.evict();
            tokio::select! {
                () = self.released.notified() => {}
                () = config.changed() => {}
                Some(()) = OptionFuture::from(next_expiry.map(sleep_until)) => {}
            }
        }
    }

    /// Ends idle sandboxes that are outdated, expired or in the way. Returns when the next expires.
    fn evict(&self) -> Option<Instant> {
        let desired = self.config.get();
        let limits = &desired.settings.sandbox;
        let mut state = lock(&self.state);
        let mut room = (limits.max_running as usize).saturating_sub(state.leased.len());
        let mut next_expiry = None;
        for owner in state.idle_owners_newest_first() {
            let entry = &state.running[&owner];
            let is_expired = entry.last_used.elapsed() >= limits.idle.0;
            if room > 0
                && !is_expired
                && entry.sandbox.is_alive()
                && entry.blueprint.matches(&desired)
            {
                room -= 1;
                next_expiry = entry.last_used.checked_add(limits.idle.0);
            } else {
                state.remove(&owner);
            }
        }
        next_expiry
    }
}

impl State {
    fn idle_owners_newest_first(&self) -> Vec<Owner> {
        let mut idle: Vec<_> = self
            .running
            .iter()
            .filter(|(owner, _)| !self.leased.contains(owner))
            .collect();
        idle.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.last_used));
        idle.into_iter().map(|(owner, _)| owner.clone()).collect()
    }

    fn remove(&mut self, owner: &Owner) {
        if let Some(entry) = self.running.remove(owner) {
            entry.sandbox.end();
            let removed = entry.sandbox.removed().clone();
            self.removals.insert(owner.clone(), removed);
        }
    }
}

impl Lease<'_> {
    /// The owner's running sandbox if it was built from the same settings, or else a new one.
    pub async fn sandbox(&self) -> Result<Arc<Sandbox>> {
        let pool = self.pool;
        let owner = self.blueprint.owner();
        let removal = {
            let mut state = lock(&pool.state);
            if let Some(entry) = state.running.get(&owner)
                && entry.sandbox.is_alive()
                && entry.blueprint.matches(self.blueprint.desired())
            {
                entry.is_leased.send_replace(true);
                return Ok(entry.sandbox.clone());
            }
            state.remove(&owner);
            state.removals.get(&owner).cloned()
        };
        // The last sandbox must not move what is hidden in a mount while that is being searched.
        if let Some(removal) = removal.filter(|_| self.blueprint.has_writable_mount()) {
            removal.cancelled().await;
        }
        let spec = self.blueprint.prepare().await?;
        let sandbox = Arc::new(
            Sandbox::start(spec, pool.runtime.clone(), pool.links.clone(), &pool.tasks).await?,
        );
        let (lease_sender, is_leased) = watch::channel(true);
        let entry = Entry {
            sandbox: sandbox.clone(),
            blueprint: self.blueprint.clone(),
            last_used: Instant::now(),
            is_leased: lease_sender,
        };
        lock(&pool.state).running.insert(owner, entry);
        self.watch_disk(sandbox.clone(), is_leased).await;
        Ok(sandbox)
    }

    async fn watch_disk(&self, sandbox: Arc<Sandbox>, is_leased: watch::Receiver<bool>) {
        let watch = DiskWatch {
            sandbox,
            group: self.blueprint.group().clone(),
            config: self.pool.config.clone(),
            state_dir: StateDir::new(&self.blueprint.desired().settings.state_dir),
            ledger: self.pool.ledger.clone(),
            is_leased,
        };
        let (ready_sender, ready) = oneshot::channel();
        self.pool.tasks.spawn(watch.run(ready_sender));
        let _ = timeout(FIRST_MEASUREMENT_WAIT, ready).await;
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let owner = self.blueprint.owner();
        let mut state = lock(&self.pool.state);
        state.leased.remove(&owner);
        if let Some(entry) = state.running.get_mut(&owner) {
            entry.last_used = Instant::now();
            entry.is_leased.send_replace(false);
        }
        self.pool.released.notify_one();
    }
}
