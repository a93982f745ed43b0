//! A daemon from its start to its end.

use std::{fs::File, time::Duration};

use anyhow::{Context, Result};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use super::{
    forecast::keep_sandboxes_ready,
    reconcile::Reconciler,
    reload::{ConfigFollower, status_of},
    watch::Watcher,
    wiring::{Wired, Workers, wire},
};
use crate::{
    api::socket::ControlSocket,
    config::{
        self, Source,
        live::{ReloadRequest, Reloader},
    },
    domain::{audit::AuditKind, clock::Clock, state_dir::StateDir},
    platform::{limits::raise_file_limit, memory::release_memory, process::own_binary, systemd},
    schedule,
    store::Store,
    turn::restore,
};

const MAX_QUEUED_RELOADS: usize = 16;

/// How often the store is told of a new config, while it cannot be written.
const STORE_SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// By then the skills and the ready sandboxes have usually started.
const START_UP_TIME: Duration = Duration::from_secs(1);

// How long each step of a shutdown may take, besides the time that `daemon.drain` gives to turns.
const MIN_SEND_TIME: Duration = Duration::from_secs(2);
const STOP_TASKS_TIME: Duration = Duration::from_secs(15);
const CHECKPOINT_TIME: Duration = Duration::from_secs(2);
const FLUSH_AUDIT_TIME: Duration = Duration::from_secs(2);

#[derive(PartialEq)]
pub enum Purpose {
    Service,
    /// It ends with a command, so it starts a sandbox only for a turn.
    OneCommand,
}

pub struct Daemon {
    workers: Workers,
    reconciler: Reconciler,
    follower: ConfigFollower,
    reloader: Reloader,
    reload_requests: mpsc::Receiver<ReloadRequest>,
    store: Store,
    state_dir: StateDir,
    control_socket: ControlSocket,
    /// Keeps other daemons out of the state directory.
    claim: File,
}

impl Daemon {
    /// Takes the state directory, and applies the config as a change from nothing.
    pub async fn start(source: Source) -> Result<Self> {
        let clock = Clock::System;
        // The path is remembered now, before an upgrade can replace the file.
        own_binary();
        raise_file_limit();
        let load_began = clock.now();
        let loaded = config::load(&source);
        let mut watcher = Watcher::new().context("cannot watch the config for changes")?;
        watcher.follow(&loaded, load_began);
        let status = status_of(&source, &loaded);
        for warning in &status.warnings {
            tracing::warn!("{warning}");
        }
        let desired = loaded.into_desired()?;

        let state_dir = StateDir::new(&desired.settings.state_dir);
        let claim = state_dir.claim()?;
        let store = Store::open(&state_dir.database(), clock)?;
        if store.run(|db| db.begin_after_restore()).await? {
            let detail = "what is from before now is set aside; see `nonnaclaw queue`";
            store.audit("", AuditKind::Daemon, "restored from a backup", detail);
        }
        let (request_sender, reload_requests) = mpsc::channel(MAX_QUEUED_RELOADS);
        let (status_sender, status) = watch::channel(status);
        let reloader = Reloader::new(request_sender, status);
        let Wired {
            workers,
            mut reconciler,
            api,
        } = wire(
            source.clone(),
            desired.settings.clone(),
            store.clone(),
            reloader.clone(),
        );
        reconciler.apply(&desired).await?;
        let control_socket = ControlSocket::open(&state_dir, &source.file, api)?;
        store.audit("", AuditKind::Daemon, "started", env!("CARGO_PKG_VERSION"));
        let follower = ConfigFollower {
            source,
            watcher,
            status: status_sender,
            store: store.clone(),
        };
        Ok(Self {
            workers,
            reconciler,
            follower,
            reloader,
            reload_requests,
            store,
            state_dir,
            control_socket,
            claim,
        })
    }

    /// Counts the terminals that are open.
    pub fn terminals(&self) -> TaskTracker {
        self.workers.terminals.clone()
    }

    pub fn reloader(&self) -> Reloader {
        self.reloader.clone()
    }

    /// Runs until `stop` is cancelled, and then lets turns and sends finish.
    pub async fn run(self, purpose: Purpose, stop: CancellationToken) -> Result<()> {
        let Self {
            workers,
            mut reconciler,
            mut follower,
            reload_requests,
            store,
            state_dir,
            control_socket,
            claim,
            ..
        } = self;
        let Workers {
            config,
            queue,
            executor,
            commands,
            upkeep,
            alerts,
            pool,
            runtime,
            channels,
            tasks,
            ..
        } = workers;
        let no_more_turns = stop.child_token();
        let execute = move |assignment| executor.clone().execute(assignment);
        let turns = AbortOnDropHandle::new(tokio::spawn(queue.run(execute, no_more_turns.clone())));
        let mut background = JoinSet::new();
        background.spawn(commands.run());
        background.spawn(upkeep.run());
        background.spawn(alerts.run());
        background.spawn(restore::tell_chats(store.clone(), config.clone()));
        background.spawn(pool.clone().evict_idle_sandboxes());
        background.spawn(async {
            sleep(START_UP_TIME).await;
            release_memory();
        });
        tracing::info!(config = %follower.source.file.display(), "running");
        follower.notify_ready(&config.get());

        let outcome = tokio::select! {
            () = follow_config(&mut follower, &mut reconciler, reload_requests, &stop) => Ok(()),
            Err(error) = schedule::run(store.clone(), config.clone()) => {
                Err(error.context("the scheduler's timer failed"))
            }
            Err(error) = keep_sandboxes_ready(&store, &pool), if purpose == Purpose::Service => {
                Err(error.context("the timer for ready sandboxes failed"))
            }
        };

        tracing::info!("stopping");
        systemd::notify_stopping();
        no_more_turns.cancel();
        // A turn that this deadline cuts short is run again at the next start.
        let deadline = Instant::now() + config.get().settings.drain;
        let _ = timeout_at(deadline, turns).await;
        let _ = timeout_at(
            deadline.max(Instant::now() + MIN_SEND_TIME),
            channels.stop(),
        )
        .await;
        background.shutdown().await;
        let _ = timeout(STOP_TASKS_TIME, tasks.stop()).await;
        runtime.stop().await;
        let _ = timeout(CHECKPOINT_TIME, store.checkpoint()).await;
        store.audit("", AuditKind::Daemon, "stopped", "");
        let _ = timeout(FLUSH_AUDIT_TIME, store.flush_audit()).await;
        drop(control_socket);
        drop(reconciler);
        let _ = std::fs::remove_dir_all(state_dir.run());
        drop(claim);
        outcome
    }
}

/// Reloads whenever a file changes or someone asks, until `stop` is cancelled. A reload that has
/// begun is finished first.
async fn follow_config(
    follower: &mut ConfigFollower,
    reconciler: &mut Reconciler,
    mut requests: mpsc::Receiver<ReloadRequest>,
    stop: &CancellationToken,
) {
    loop {
        tokio::select! {
            () = stop.cancelled() => return,
            () = follower.watcher.changed() => {
                // A refusal is logged, and shown in the status.
                let _ = follower.reload(reconciler).await;
            }
            Some(request) = requests.recv() => {
                let _ = request.send(follower.reload(reconciler).await);
            }
            () = reconciler.restart_upgraded_skills() => {}
            () = sleep(STORE_SYNC_INTERVAL), if reconciler.store_is_behind() => {
                reconciler.sync_store().await;
            }
        }
    }
}
