//! Owns everything that runs, and keeps it equal to the config.

mod apply;
pub mod control;
mod desk;
mod register;
mod reload;
mod status;
mod upkeep;
mod watch;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use sd_notify::NotifyState;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::reload::Reloaded;
use self::{apply::Reconciler, reload::ConfigState};
use crate::{
    channel::Runner,
    config::{
        Source,
        desired::Desired,
        {self},
    },
    domain::{
        audit::AuditKind,
        names::{Name, ServiceId},
        state_dir::StateDir,
        sync::lock,
    },
    gateway::Gateway,
    mcp::{Snapshot, Supervision, service::Service},
    sandbox::Runtime,
    schedule,
    store::Store,
    tools::{Ask, Dispatcher},
    turn::Groups,
};

/// Asks for a reload, and hears how it went.
type Reload = oneshot::Sender<Result<Reloaded>>;

/// The parts of a running daemon.
struct Parts {
    source: Source,
    gateway: Arc<Gateway>,
    dispatcher: Arc<Dispatcher>,
    store: Store,
    with: Supervision,
    channels: Mutex<BTreeMap<Name, Arc<Runner>>>,
    services: Mutex<BTreeMap<ServiceId, Service>>,
    config: Mutex<ConfigState>,
    reloads: mpsc::Sender<Reload>,
    terminals: TaskTracker,
}

pub struct Daemon {
    parts: Arc<Parts>,
    reconciler: Reconciler,
    watcher: watch::Watcher,
    reloads: mpsc::Receiver<Reload>,
    asks: mpsc::Receiver<Ask>,
    control: control::Socket,
    _claim: std::fs::File,
}

fn notify(states: &[NotifyState]) {
    let _ = sd_notify::notify(states);
}

impl Parts {
    fn desired(&self) -> Arc<Desired> {
        self.dispatcher.current.borrow().desired.clone()
    }
}

impl Daemon {
    /// Takes the state directory, and applies the config as a change from nothing.
    pub async fn start(source: Source) -> Result<Self> {
        crate::platform::process::own_binary();
        crate::platform::limits::raise_file_limit();
        let (began, loaded) = (crate::domain::time::now(), config::load(&source));
        let mut watcher = watch::Watcher::new().context("cannot watch the config for changes")?;
        watcher.follow(&loaded, began);
        let state = ConfigState::of(&source, &loaded);
        state
            .warnings
            .iter()
            .for_each(|warning| tracing::warn!("{warning}"));
        let desired = loaded.into_desired()?;

        let layout = StateDir::new(&desired.settings.state_dir);
        let claim = layout.claim()?;
        let store = Store::open(&layout.database(), crate::domain::clock::Clock::System)?;
        let with = Supervision::new(layout.clone());
        let nothing = Snapshot {
            desired: Arc::new(Desired::nothing(desired.settings.clone())),
            bridges: BTreeMap::new(),
        };
        let (snapshots, current) = tokio::sync::watch::channel(nothing);
        let groups = Groups::new(
            current.clone(),
            store.clone(),
            Runtime::new(&desired.settings.sandbox, layout.clone()),
            with.clone(),
        );
        let (ask, asks) = mpsc::channel(16);
        let (reload, reloads) = mpsc::channel(16);
        let dispatcher = Dispatcher::new(current, store.clone(), groups, ask);
        let parts = Arc::new(Parts {
            source,
            gateway: Gateway::new(dispatcher.clone(), with.clone()),
            dispatcher,
            store,
            with,
            channels: Mutex::default(),
            services: Mutex::default(),
            config: state.into(),
            reloads: reload,
            terminals: TaskTracker::new(),
        });

        let mut reconciler = Reconciler::new(parts.clone(), snapshots, TaskTracker::new());
        reconciler.apply(&desired).await?;
        let control = control::Socket::open(&parts)?;
        parts
            .store
            .audit("", AuditKind::Daemon, "started", env!("CARGO_PKG_VERSION"));
        Ok(Self {
            parts,
            reconciler,
            watcher,
            reloads,
            asks,
            control,
            _claim: claim,
        })
    }

    /// The terminals that are chatting.
    pub fn terminals(&self) -> TaskTracker {
        self.parts.terminals.clone()
    }

    /// Asks for a reload from outside, as on SIGHUP.
    pub fn reloader(&self) -> impl Fn() + Send + use<> {
        let reloads = self.parts.reloads.clone();
        move || drop(reloads.try_send(oneshot::channel().0))
    }

    /// Runs until `stop` is cancelled, then drains.
    pub async fn run(mut self, stop: CancellationToken) -> Result<()> {
        let (parts, groups) = (self.parts.clone(), self.parts.dispatcher.groups.clone());
        let no_more_turns = stop.child_token();
        let turns = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(
            groups.clone().run(no_more_turns.clone()),
        ));
        let mut chores = JoinSet::new();
        chores.spawn(desk::run(parts.clone()));
        chores.spawn(upkeep::run(parts.clone()));
        let mut scheduler = Box::pin(schedule::run(
            parts.store.clone(),
            parts.dispatcher.current.clone(),
        ));
        crate::platform::memory::release_memory();
        tracing::info!(config = %parts.source.file.display(), "running");
        notify(&[
            NotifyState::Ready,
            NotifyState::Status(&status::line(&parts)),
        ]);

        let outcome = tokio::select! {
            () = self.attend(&stop) => Ok(()),
            Err(error) = &mut scheduler => Err(error.context("the scheduler's timer failed")),
        };

        tracing::info!("stopping");
        notify(&[NotifyState::Stopping]);
        drop((scheduler, self.reloads, self.asks));
        no_more_turns.cancel();
        // A turn that the deadline cuts short is run again at the next start.
        let deadline = Instant::now() + parts.desired().settings.drain;
        let _ = timeout_at(deadline, turns).await;
        lock(&parts.channels)
            .values()
            .for_each(|runner| runner.stop());
        self.reconciler.channel_tasks.close();
        let _ = timeout_at(
            deadline.max(Instant::now() + Duration::from_secs(2)),
            self.reconciler.channel_tasks.wait(),
        )
        .await;
        chores.shutdown().await;
        let _ = timeout(Duration::from_secs(15), parts.with.tasks.stop()).await;
        groups.runtime.stop().await;
        parts.store.audit("", AuditKind::Daemon, "stopped", "");
        let _ = timeout(Duration::from_secs(2), parts.store.flush_audit()).await;
        drop((self.control, self.reconciler));
        let _ = std::fs::remove_dir_all(parts.with.state_dir.run());
        outcome
    }

    async fn attend(&mut self, stop: &CancellationToken) {
        loop {
            tokio::select! {
                () = stop.cancelled() => return,
                () = self.watcher.changed() => drop(self.reload().await),
                Some(done) = self.reloads.recv() => drop(done.send(self.reload().await)),
                Some(ask) = self.asks.recv() => match ask {
                    Ask::Register { name, chats, done } => drop(done.send(self.register(name, chats).await)),
                    Ask::Metrics(answer) => drop(answer.send(status::metrics(&self.parts).await)),
                },
                () = tokio::time::sleep(Duration::from_secs(1)), if self.reconciler.store_is_behind() => {
                    self.reconciler.sync_store().await;
                }
            }
        }
    }
}
