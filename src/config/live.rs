//! The config that a running daemon follows, and the way to have it read again.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};

use super::desired::{Desired, Group};

/// The config that is running. It changes at each reload.
#[derive(Clone)]
pub struct LiveConfig(watch::Receiver<Arc<Desired>>);

impl LiveConfig {
    /// Also returns the sender that replaces the config.
    pub fn new(desired: Arc<Desired>) -> (watch::Sender<Arc<Desired>>, Self) {
        let (sender, receiver) = watch::channel(desired);
        (sender, Self(receiver))
    }

    pub fn get(&self) -> Arc<Desired> {
        self.0.borrow().clone()
    }

    pub fn group(&self, name: &str) -> Option<Arc<Group>> {
        self.0.borrow().groups.get(name).cloned()
    }

    /// A handle whose [`Self::changed`] reports only the reloads after this call.
    pub fn subscribe(&self) -> Self {
        let mut receiver = self.0.clone();
        receiver.mark_unchanged();
        Self(receiver)
    }

    /// Waits for a reload that this handle has not reported yet.
    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// Waits until `condition` holds for the config, which it may do already.
    pub async fn wait_until(&self, condition: impl Fn(&Desired) -> bool) {
        let mut config = self.subscribe();
        while !condition(&config.get()) {
            config.changed().await;
        }
    }
}

/// How the last load of the config went.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ConfigStatus {
    pub file: PathBuf,
    /// Why the last reload was refused.
    pub error: Option<String>,
    pub warnings: Vec<String>,
    /// Keys that keep their old value until the daemon restarts.
    pub needs_restart: Vec<String>,
    /// How many reloads changed anything.
    pub reloads: u64,
    /// When the last of those was, or else when the daemon started.
    pub loaded: Timestamp,
    /// The running config's layers, merged. It is kept as JSON text, which takes a tenth of the
    /// memory of the parsed value.
    #[serde(skip)]
    pub merged: Arc<str>,
}

/// What a successful reload did.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReloadOutcome {
    pub changes: usize,
    pub warnings: Vec<String>,
    /// Keys that keep their old value until the daemon restarts.
    pub needs_restart: Vec<String>,
}

/// Says that the config's files have changed, and waits for the outcome of the reload.
pub type ReloadRequest = oneshot::Sender<Result<ReloadOutcome>>;

/// Lets whoever changes a file of the config have it read again at once.
#[derive(Clone)]
pub struct Reloader {
    requests: mpsc::Sender<ReloadRequest>,
    status: watch::Receiver<ConfigStatus>,
}

impl Reloader {
    pub fn new(
        requests: mpsc::Sender<ReloadRequest>,
        status: watch::Receiver<ConfigStatus>,
    ) -> Self {
        Self { requests, status }
    }

    /// Reloads the config, and waits until it has been applied or refused.
    pub async fn reload(&self) -> Result<ReloadOutcome> {
        let (request, outcome) = oneshot::channel();
        // If the request cannot be sent, it is dropped, and that fails the wait below.
        let _ = self.requests.send(request).await;
        outcome.await.ok().context("the daemon is stopping")?
    }

    /// Asks for a reload, without waiting for it.
    pub fn reload_soon(&self) {
        let (request, _) = oneshot::channel();
        // If the queue is full, a reload is coming anyway.
        let _ = self.requests.try_send(request);
    }

    pub fn status(&self) -> ConfigStatus {
        self.status.borrow().clone()
    }
}
