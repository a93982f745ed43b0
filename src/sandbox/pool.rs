//! Keeps each owner's sandbox running between uses, within `sandbox.max_running` and
//! `sandbox.idle`.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use futures::future::OptionFuture;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use super::{blueprint::Blueprint, links::Links, running::Sandbox, runtime::Runtime};
use crate::{
    config::live::LiveConfig,
    domain::{owner::Owner, sync::lock, tasks::Tasks},
};

pub struct Pool {
    runtime: Arc<Runtime>,
    links: Arc<Links>,
    config: LiveConfig,
    tasks: Tasks,
    state: Mutex<State>,
    /// Notified when a lease ends.
    released: Notify,
}

#[derive(Default)]
struct State {
    running: HashMap<Owner, Entry>,
    /// The owners whose sandbox is in use, or is being started for use.
    leased: HashSet<Owner>,
}

struct Entry {
    sandbox: Arc<Sandbox>,
    blueprint: Blueprint,
    last_used: Instant,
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
    pub fn disk_problem(&self, _group: &str) -> Option<String> {
        None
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
        }
    }
}

impl Lease<'_> {
    /// The owner's running sandbox if it was built from the same settings, or else a new one.
    pub async fn sandbox(&self) -> Result<Arc<Sandbox>> {
        let pool = self.pool;
        let owner = self.blueprint.owner();
        {
            let mut state = lock(&pool.state);
            if let Some(entry) = state.running.get(&owner)
                && entry.sandbox.is_alive()
                && entry.blueprint.matches(self.blueprint.desired())
            {
                return Ok(entry.sandbox.clone());
            }
            state.remove(&owner);
        }
        let spec = self.blueprint.prepare().await?;
        let sandbox = Arc::new(
            Sandbox::start(spec, pool.runtime.clone(), pool.links.clone(), &pool.tasks).await?,
        );
        let entry = Entry {
            sandbox: sandbox.clone(),
            blueprint: self.blueprint.clone(),
            last_used: Instant::now(),
        };
        lock(&pool.state).running.insert(owner, entry);
        Ok(sandbox)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let owner = self.blueprint.owner();
        let mut state = lock(&self.pool.state);
        state.leased.remove(&owner);
        if let Some(entry) = state.running.get_mut(&owner) {
            entry.last_used = Instant::now();
        }
        self.pool.released.notify_one();
    }
}
