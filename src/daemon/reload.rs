//! Reads the config again, and applies all of it or none.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::watch;

use super::{reconcile::Reconciler, watch::Watcher};
use crate::{
    config::{
        self, Loaded, Source,
        desired::{Desired, Settings},
        diff::{Diff, needs_restart},
        live::{ConfigStatus, ReloadOutcome},
    },
    domain::{audit::AuditKind, clock::Clock, redact},
    platform::{memory::release_memory, systemd},
    store::Store,
};

const MAX_NAMED_CHANGES: usize = 10;

pub struct ConfigFollower {
    pub source: Source,
    pub watcher: Watcher,
    pub status: watch::Sender<ConfigStatus>,
    pub store: Store,
}

/// The status after a first load.
pub fn status_of(source: &Source, loaded: &Loaded) -> ConfigStatus {
    ConfigStatus {
        file: source.file.clone(),
        error: None,
        warnings: loaded.diagnostics.warnings(),
        needs_restart: vec![],
        reloads: 0,
        loaded: Clock::System.now(),
        merged: loaded.merged.to_string().into(),
    }
}

impl ConfigFollower {
    pub async fn reload(&mut self, reconciler: &mut Reconciler) -> Result<ReloadOutcome> {
        systemd::notify_reloading();
        let outcome = self.try_reload(reconciler).await;
        if let Err(error) = &outcome {
            self.note_refusal(redact::text(&format!("{error:#}")).into());
        }
        release_memory();
        self.notify_ready(&reconciler.running());
        outcome
    }

    /// Tells systemd that the daemon is ready, and what it runs.
    pub fn notify_ready(&self, desired: &Desired) {
        let refused = if self.status.borrow().error.is_some() {
            "; the last reload was refused"
        } else {
            ""
        };
        systemd::notify_ready(&format!(
            "{} groups, {} servers, {} schedules{refused}",
            desired.groups.len(),
            desired.bridges.len(),
            desired.schedules.len()
        ));
    }

    async fn try_reload(&mut self, reconciler: &mut Reconciler) -> Result<ReloadOutcome> {
        let source = self.source.clone();
        let running = reconciler.running().settings.clone();
        let load_began = self.store.clock().now();
        let (loaded, status) =
            tokio::task::spawn_blocking(move || load_for_running_daemon(source, &running)).await?;
        self.watcher.follow(&loaded, load_began);
        let diff = reconciler.apply(&loaded.into_desired()?).await?;
        let outcome = ReloadOutcome {
            changes: diff.count(),
            warnings: status.warnings.clone(),
            needs_restart: status.needs_restart.clone(),
        };
        self.note_success(status, &diff);
        Ok(outcome)
    }

    fn note_success(&self, mut status: ConfigStatus, diff: &Diff) {
        let before = self.status.borrow().clone();
        for warning in status
            .warnings
            .iter()
            .filter(|warning| !before.warnings.contains(warning))
        {
            tracing::warn!("{warning}");
        }
        if status.needs_restart != before.needs_restart && !status.needs_restart.is_empty() {
            tracing::warn!(
                keys = status.needs_restart.join(", "),
                "these settings apply only after a restart"
            );
        }
        status.reloads = before.reloads;
        let changes = diff.count();
        if changes > 0 {
            let mut named = Vec::from_iter(diff.describe().take(MAX_NAMED_CHANGES));
            if changes > named.len() {
                named.push(format!("and {} more", changes - named.len()));
            }
            let what = named.join(", ");
            tracing::info!(changes, what, "reloaded");
            self.store.audit("", AuditKind::Reload, "applied", &what);
            status.reloads += 1;
        } else {
            if before.error.is_some() {
                let what = "the config is valid again, and nothing changed";
                tracing::info!("{what}");
                self.store.audit("", AuditKind::Reload, "applied", what);
            }
            status.loaded = before.loaded;
        }
        self.status.send_replace(status);
    }

    /// The same error is reported only once in a row.
    fn note_refusal(&self, error: String) {
        if self.status.borrow().error.as_ref() == Some(&error) {
            return;
        }
        tracing::error!(error, "the reload was refused, and nothing changed");
        self.store.audit("", AuditKind::Reload, "refused", &error);
        self.status.send_modify(|status| status.error = Some(error));
    }
}

/// Loads the config, but keeps the running value of each setting that needs a restart.
fn load_for_running_daemon(mut source: Source, running: &Settings) -> (Loaded, ConfigStatus) {
    let mut loaded = config::load(&source);
    let fixed_keys = loaded
        .desired
        .as_ref()
        .map(|desired| needs_restart(running, &desired.settings))
        .unwrap_or_default();
    if fixed_keys.contains(&"daemon.state_dir") {
        // Skills' homes and the registered groups follow from it, so the whole config is read
        // again.
        source.set.push(format!(
            "daemon.state_dir={}",
            serde_json::json!(running.state_dir)
        ));
        loaded = config::load(&source);
    }
    if let Some(desired) = &mut loaded.desired {
        let sandbox = &mut Arc::make_mut(&mut desired.settings).sandbox;
        sandbox.runtime = running.sandbox.runtime;
        sandbox.socket.clone_from(&running.sandbox.socket);
    }
    let needs_restart = fixed_keys.into_iter().map(Into::into).collect();
    let status = ConfigStatus {
        needs_restart,
        ..status_of(&source, &loaded)
    };
    (loaded, status)
}
