//! Keeps a sandbox started for each of the groups that were used last, up to `sandbox.max_running`.
//!
//! A sandbox is *ready* until its first turn: only our agent has run in it, so it can wait for any
//! time. After a turn it stays for `sandbox.idle`, and then a ready one takes its place.

mod state;

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use futures::future::OptionFuture;
use tokio::{
    sync::{oneshot, watch},
    time::{Instant, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use self::state::{Entry, Stage, State};
use super::{
    blueprint::Blueprint,
    disk::{DiskWatch, Ledger},
    links::Links,
    running::Sandbox,
    runtime::Runtime,
    spec::Spec,
};
use crate::{
    config::live::LiveConfig,
    domain::{names::Name, state_dir::StateDir, sync::lock, tasks::Tasks},
};

/// A new sandbox is used after this long, even if its group's files are not measured yet.
const FIRST_MEASUREMENT_WAIT: Duration = Duration::from_millis(100);

/// A ready sandbox is not started if its group's last one takes longer than this to go.
const MAX_REMOVAL_WAIT: Duration = Duration::from_secs(10);

pub struct Pool {
    runtime: Arc<Runtime>,
    links: Arc<Links>,
    config: LiveConfig,
    tasks: Tasks,
    state: Mutex<State>,
    ledger: Arc<Ledger>,
    /// Changes when a lease or a sandbox ends, and when another group is expected.
    changed: watch::Sender<()>,
}

/// While this lives, the pool does not remove the group's sandbox. A group has one at a time.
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
            changed: watch::Sender::default(),
        }
    }

    /// The group's sandbox, if it has one that is alive.
    pub fn started(&self, group: &Name) -> Option<Arc<Sandbox>> {
        let state = lock(&self.state);
        Some(state.alive(group)?.sandbox.clone())
    }

    /// As [`Self::started`], but never a ready one. Nothing may run there before its mounts have
    /// been checked again.
    pub fn used(&self, group: &Name) -> Option<Arc<Sandbox>> {
        let state = lock(&self.state);
        Some(state.used(group)?.sandbox.clone())
    }

    /// What is wrong with the size of the group's files, as a whole clause with no text of theirs.
    pub fn disk_problem(&self, group: &str) -> Option<String> {
        let desired = self.config.get();
        let group = desired.groups.get(group)?;
        let state_dir = StateDir::new(&desired.settings.state_dir);
        let problem = self.ledger.problem(state_dir, group, &self.tasks)?;
        Some(problem.to_string())
    }

    /// Takes a place in the pool. If the pool is full, the sandbox that was used longest ago ends.
    pub fn lease(&self, blueprint: Blueprint) -> Lease<'_> {
        lock(&self.state).leased.insert(blueprint.name().clone());
        self.evict();
        Lease {
            pool: self,
            blueprint,
        }
    }

    /// Counts these groups as the most recently used, and the last of them most of all.
    pub fn expect_use(&self, groups: Vec<Name>) {
        for group in groups {
            lock(&self.state).note_use(group);
            self.changed.send_replace(());
        }
    }

    /// Ends sandboxes when they have been idle too long, or a reload has outdated them. Never
    /// returns.
    pub async fn evict_idle_sandboxes(self: Arc<Self>) {
        let mut changed = self.changed.subscribe();
        let mut config = self.config.subscribe();
        loop {
            let next_expiry = self.evict();
            tokio::select! {
                _ = changed.changed() => {}
                () = config.changed() => {}
                Some(()) = OptionFuture::from(next_expiry.map(sleep_until)) => {}
            }
        }
    }

    /// Starts a ready sandbox for each group that has a place and no sandbox, one at a time.
    pub async fn start_wanted_sandboxes(&self) -> Infallible {
        let mut changed = self.changed.subscribe();
        let mut config = self.config.subscribe();
        loop {
            // A place is freed before it is filled.
            self.evict();
            let next = lock(&self.state).next_to_start(&config.get());
            if let Some(blueprint) = next {
                self.start_ready(blueprint).await;
                continue;
            }
            tokio::select! {
                _ = changed.changed() => {}
                () = config.changed() => lock(&self.state).not_to_start.clear(),
            }
        }
    }

    /// Returns when the next sandbox expires.
    fn evict(&self) -> Option<Instant> {
        lock(&self.state).evict(&self.config.get())
    }

    async fn start_ready(&self, blueprint: Blueprint) {
        let group = blueprint.name().clone();
        let over = CancellationToken::new();
        lock(&self.state).last_start = Some((group.clone(), over.clone()));
        let _over_at_the_end = over.drop_guard();
        match self.try_to_start_ready(blueprint).await {
            Ok(Some(entry)) => {
                lock(&self.state).entries.insert(group, entry);
                return;
            }
            Ok(None) => {}
            // The group's next turn tries for itself, and reports why it fails.
            Err(error) => tracing::debug!(%group, error = format!("{error:#}"), "no ready sandbox"),
        }
        lock(&self.state).not_to_start.insert(group);
    }

    /// `None` if no turn could take the sandbox.
    async fn try_to_start_ready(&self, blueprint: Blueprint) -> Result<Option<Entry>> {
        timeout(MAX_REMOVAL_WAIT, self.wait_for_removal(blueprint.name())).await?;
        let prepared = blueprint.prepare().await?;
        if !prepared.is_comparable {
            return Ok(None);
        }
        Ok(Some(Entry {
            sandbox: self.start(prepared.spec.clone()).await?,
            blueprint,
            prepared,
            stage: Stage::Ready,
            since: Instant::now(),
        }))
    }

    async fn wait_for_removal(&self, group: &Name) {
        let removal = lock(&self.state).removals.get(group).cloned();
        OptionFuture::from(removal.map(CancellationToken::cancelled_owned)).await;
    }

    async fn start(&self, spec: Spec) -> Result<Arc<Sandbox>> {
        let runtime = self.runtime.clone();
        let sandbox = Sandbox::start(spec, runtime, self.links.clone(), &self.tasks).await?;
        let ended = sandbox.ended().clone();
        let changed = self.changed.clone();
        self.tasks.spawn(async move {
            ended.cancelled().await;
            changed.send_replace(());
        });
        Ok(Arc::new(sandbox))
    }
}

impl Lease<'_> {
    /// The group's sandbox if it is as a new one would be, or else a new one.
    pub async fn sandbox(&self) -> Result<Arc<Sandbox>> {
        let pool = self.pool;
        let group = self.blueprint.name();
        let last_start = lock(&pool.state).last_start.clone();
        if let Some((_, over)) = last_start.filter(|(name, _)| name == group) {
            over.cancelled().await;
        }
        if let Some(sandbox) = lock(&pool.state).reuse(&self.blueprint) {
            return Ok(sandbox);
        }
        // The last sandbox must not move what is hidden in a mount while that is being searched.
        if self.blueprint.has_writable_mount() {
            pool.wait_for_removal(group).await;
        }
        let prepared = self.blueprint.prepare().await;
        let ready = lock(&pool.state).take_ready(group, prepared.as_ref().ok());
        let prepared = prepared?;
        let sandbox = match ready {
            Some(sandbox) => sandbox,
            None => pool.start(prepared.spec.clone()).await?,
        };
        let (lease_sender, is_leased) = watch::channel(true);
        let entry = Entry {
            sandbox: sandbox.clone(),
            blueprint: self.blueprint.clone(),
            prepared,
            stage: Stage::Used {
                is_leased: lease_sender,
            },
            since: Instant::now(),
        };
        lock(&pool.state).entries.insert(group.clone(), entry);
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
        lock(&self.pool.state).release(self.blueprint.name());
        self.pool.changed.send_replace(());
    }
}
