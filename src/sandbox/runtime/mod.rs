//! The container runtime: Podman or Docker.

mod api;
mod client;
mod container;
mod docker;
mod endpoint;
mod image_config;
mod info;
mod names;
mod podman;
mod service;
mod strays;

use std::{collections::HashSet, sync::Mutex, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use tokio::{
    sync::{Mutex as AsyncMutex, Notify, OnceCell},
    time::timeout,
};

pub use self::info::RuntimeInfo;
use self::{
    client::Client, container::NewContainer, endpoint::Endpoint, image_config::ImageConfig,
    names::Instance, service::PodmanService,
};
use super::spec::{Image, Spec};
use crate::{
    config::types::{Runtime as RuntimeKind, Sandbox},
    domain::{owner::Owner, state_dir::StateDir, sync::lock},
};

/// How long one operation may take, including the time to connect.
const OPERATION_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Runtime {
    pub kind: RuntimeKind,
    instance: Instance,
    endpoint: Endpoint,
    /// This runs only while it is needed, and only if Podman has no socket of its own.
    own_service: PodmanService,
    info: OnceCell<RuntimeInfo>,
    /// The images that the runtime is known to have.
    known_images: AsyncMutex<HashSet<String>>,
    /// Why the last operation failed, if it did.
    last_error: Mutex<Option<String>>,
    operation_ended: Notify,
}

impl Runtime {
    pub fn new(settings: &Sandbox, state_dir: StateDir) -> Self {
        Self {
            kind: settings.runtime,
            instance: Instance::new(&state_dir),
            endpoint: Endpoint::new(settings),
            own_service: PodmanService::new(state_dir),
            info: OnceCell::new(),
            known_images: AsyncMutex::default(),
            last_error: Mutex::default(),
            operation_ended: Notify::new(),
        }
    }

    /// What is known so far, and why the runtime last failed if it has not worked since.
    pub fn health(&self) -> (Option<&RuntimeInfo>, Option<String>) {
        (self.info.get(), lock(&self.last_error).clone())
    }

    /// Asks the runtime about itself, and removes the containers that an earlier daemon left.
    /// Once this has succeeded, it only returns the same answer again.
    pub async fn prepare(&self) -> Result<&RuntimeInfo> {
        let first_contact = async |client: &Client| {
            let (info, ()) = tokio::try_join!(client.info(), self.remove_orphans(client))?;
            Ok(info)
        };
        self.info
            .get_or_try_init(|| self.with_client(first_contact))
            .await
    }

    /// Whether the runtime has ever answered. If not, we have no container.
    pub fn has_started(&self) -> bool {
        self.info.initialized()
    }

    /// A name for a new container.
    pub fn new_container_name(&self, owner: &Owner) -> String {
        self.instance.new_container_name(owner)
    }

    /// Creates a container and starts it.
    pub async fn run(&self, name: &str, spec: &Spec) -> Result<()> {
        let container = NewContainer {
            name,
            labels: self.instance.labels_for(&spec.owner),
            spec,
            info: self.prepare().await?,
        };
        self.with_client(async |client| {
            self.ensure_image(client, &spec.image).await?;
            let outcome = client.run(&container).await;
            if outcome.is_err() {
                // Someone may have pruned the image.
                self.known_images.lock().await.clear();
            }
            outcome
        })
        .await
    }

    pub async fn has_image(&self, name: &str) -> Result<bool> {
        self.with_client(async |client| client.has_image(name).await)
            .await
    }

    pub(super) async fn image_config(&self, name: &str) -> Result<ImageConfig> {
        self.with_client(async |client| client.image_config(name).await)
            .await
    }

    /// If the container has stopped, what it printed last.
    pub async fn output_if_stopped(&self, name: &str) -> Result<Option<String>> {
        self.with_client(async |client| client.output_if_stopped(name).await)
            .await
    }

    /// Kills and removes a container. `started` is whether [`Self::run`] succeeded for it: a start
    /// that did not finish may have left processes that the runtime does not know.
    pub async fn remove(&self, name: &str, started: bool) -> Result<()> {
        self.with_client(async |client| client.remove(name).await)
            .await?;
        if !started {
            strays::kill(name);
        }
        Ok(())
    }

    /// Reaps our own Podman service each time that it exits. This never returns.
    pub async fn reap_service(&self) {
        loop {
            self.operation_ended.notified().await;
            self.own_service.reap().await;
        }
    }

    /// Stops our own Podman service, if it runs.
    pub async fn stop(&self) {
        self.own_service.stop().await;
    }

    /// Makes sure that the runtime has an image. Only our own can be imported; none is ever pulled.
    async fn ensure_image(&self, client: &Client, image: &Image) -> Result<()> {
        let mut known_images = self.known_images.lock().await;
        if known_images.contains(image.name()) {
            return Ok(());
        }
        if !client.has_image(image.name()).await? {
            match image {
                Image::HostTools(image) => client
                    .import_image(image)
                    .await
                    .context("cannot import the empty image")?,
                Image::Named(name) => {
                    bail!("the image `{name}` is not there; pull or build it as the daemon's user")
                }
            }
        }
        known_images.insert(image.name().into());
        Ok(())
    }

    async fn remove_orphans(&self, client: &Client) -> Result<()> {
        for id in client.list(self.instance.label()).await? {
            tracing::info!(container = id, "removing an orphaned sandbox");
            client.remove(&id).await?;
        }
        strays::kill(&self.instance.name_marker());
        Ok(())
    }

    /// Connects, runs one operation under a timeout, and records how it ended for [`Self::health`].
    async fn with_client<T>(&self, operation: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let attempt = async {
            let api = self.endpoint.connect(&self.own_service).await?;
            operation(&Client::new(self.kind, api)).await
        };
        let outcome = match timeout(OPERATION_TIMEOUT, attempt).await {
            Ok(outcome) => outcome,
            Err(_) => Err(anyhow!(
                "the container runtime did not answer within a minute"
            )),
        };
        *lock(&self.last_error) = outcome.as_ref().err().map(|error| format!("{error:#}"));
        self.operation_ended.notify_one();
        outcome
    }
}
