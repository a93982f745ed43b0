//! Reads the config again, and applies all of it or none.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use sd_notify::NotifyState;
use serde::{Deserialize, Serialize};

use super::{Daemon, notify, status};
use crate::{
    config::{
        Loaded, Source,
        diff::needs_restart,
        {self},
    },
    domain::{audit::AuditKind, redact, sync::lock},
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Reloaded {
    pub changes: usize,
    pub warnings: Vec<String>,
    /// Keys that keep their old value until the daemon restarts.
    pub needs_restart: Vec<String>,
}

#[derive(Serialize)]
pub struct ConfigState {
    pub file: PathBuf,
    /// Why the last reload was refused.
    pub error: Option<String>,
    pub warnings: Vec<String>,
    pub needs_restart: Vec<String>,
    /// How many reloads changed anything.
    pub reloads: u64,
    /// As text, which takes a tenth of the memory.
    #[serde(skip)]
    pub merged: String,
}

impl ConfigState {
    pub fn of(source: &Source, loaded: &Loaded) -> Self {
        let (warnings, merged) = (loaded.diagnostics.warnings(), loaded.merged.to_string());
        Self {
            file: source.file.clone(),
            error: None,
            warnings,
            needs_restart: vec![],
            reloads: 0,
            merged,
        }
    }
}

impl Daemon {
    pub(super) async fn reload(&mut self) -> Result<Reloaded> {
        if let Ok(now) = NotifyState::monotonic_usec_now() {
            notify(&[NotifyState::Reloading, now]);
        }
        let outcome = self.try_reload().await;
        if let Err(error) = &outcome {
            let error = redact::text(&format!("{error:#}")).into_owned();
            if lock(&self.parts.config)
                .error
                .replace(error.clone())
                .as_ref()
                != Some(&error)
            {
                tracing::error!(error, "the reload was refused, and nothing changed");
                self.parts
                    .store
                    .audit("", AuditKind::Reload, "refused", &error);
            }
        }
        crate::platform::memory::release_memory();
        notify(&[
            NotifyState::Ready,
            NotifyState::Status(&status::line(&self.parts)),
        ]);
        outcome
    }

    async fn try_reload(&mut self) -> Result<Reloaded> {
        let (mut source, running, began) = (
            self.parts.source.clone(),
            self.parts.desired(),
            crate::domain::time::now(),
        );
        let (loaded, mut state) = tokio::task::spawn_blocking(move || {
            let mut loaded = config::load(&source);
            let fixed = loaded
                .desired
                .as_ref()
                .map(|desired| needs_restart(&running.settings, &desired.settings));
            let fixed = fixed.unwrap_or_default();
            if fixed.contains(&"daemon.state_dir") {
                // Skills' homes and registered groups follow from it, so it is put back at the root.
                source.set.push(format!(
                    "daemon.state_dir={}",
                    serde_json::json!(running.settings.state_dir)
                ));
                loaded = config::load(&source);
            }
            if let Some(desired) = &mut loaded.desired {
                let (sandbox, old) = (
                    &mut Arc::make_mut(&mut desired.settings).sandbox,
                    &running.settings.sandbox,
                );
                (sandbox.runtime, sandbox.socket) = (old.runtime, old.socket.clone());
            }
            let state = ConfigState {
                needs_restart: fixed.into_iter().map(Into::into).collect(),
                ..ConfigState::of(&source, &loaded)
            };
            (loaded, state)
        })
        .await?;
        self.watcher.follow(&loaded, began);
        let changes = self
            .reconciler
            .apply(&loaded.into_desired()?)
            .await?
            .count();

        let reloaded = Reloaded {
            changes,
            warnings: state.warnings.clone(),
            needs_restart: state.needs_restart.clone(),
        };
        let mut config = lock(&self.parts.config);
        for warning in state
            .warnings
            .iter()
            .filter(|warning| !config.warnings.contains(warning))
        {
            tracing::warn!("{warning}");
        }
        if state.needs_restart != config.needs_restart && !state.needs_restart.is_empty() {
            tracing::warn!(
                keys = state.needs_restart.join(", "),
                "these settings apply only after a restart"
            );
        }
        if changes > 0 {
            tracing::info!(changes, "reloaded");
            self.parts.store.audit(
                "",
                AuditKind::Reload,
                "applied",
                &format!("{changes} changed"),
            );
        }
        state.reloads = config.reloads + u64::from(changes > 0);
        *config = state;
        Ok(reloaded)
    }
}
