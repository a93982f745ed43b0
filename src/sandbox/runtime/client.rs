//! One interface to Podman and Docker.

use anyhow::Result;

use super::{
    api::Api, container::NewContainer, docker, image_config::ImageConfig, info::RuntimeInfo,
    names::Label, podman,
};
use crate::{config::types::Runtime as RuntimeKind, sandbox::spec::HostToolsImage};

/// An open connection to a runtime.
pub enum Client {
    Podman(Api),
    Docker(Api),
}

impl Client {
    pub fn new(kind: RuntimeKind, api: Api) -> Self {
        match kind {
            RuntimeKind::Podman => Self::Podman(api),
            RuntimeKind::Docker => Self::Docker(api),
        }
    }

    pub async fn info(&self) -> Result<RuntimeInfo> {
        match self {
            Self::Podman(api) => podman::info(api).await,
            Self::Docker(api) => docker::info(api).await,
        }
    }

    pub async fn has_image(&self, name: &str) -> Result<bool> {
        match self {
            Self::Podman(api) => podman::has_image(api, name).await,
            Self::Docker(api) => docker::has_image(api, name).await,
        }
    }

    pub async fn image_config(&self, name: &str) -> Result<ImageConfig> {
        let (Self::Podman(api) | Self::Docker(api)) = self;
        ImageConfig::read(api, name).await
    }

    pub async fn import_image(&self, image: &HostToolsImage) -> Result<()> {
        match self {
            Self::Podman(api) => podman::import_image(api, image).await,
            Self::Docker(api) => docker::import_image(api, image).await,
        }
    }

    /// Creates a container and starts it.
    pub async fn run(&self, container: &NewContainer<'_>) -> Result<()> {
        match self {
            Self::Podman(api) => podman::run(api, container).await,
            Self::Docker(api) => docker::run(api, container).await,
        }
    }

    /// Kills and removes a container, given its name or id. It is no error if there is none.
    pub async fn remove(&self, container: &str) -> Result<()> {
        match self {
            Self::Podman(api) => podman::remove(api, container).await,
            Self::Docker(api) => docker::remove(api, container).await,
        }
    }

    /// The ids of the containers that have `label`, whether they run or not.
    pub async fn list(&self, label: Label<'_>) -> Result<Vec<String>> {
        match self {
            Self::Podman(api) => podman::list(api, label).await,
            Self::Docker(api) => docker::list(api, label).await,
        }
    }

    /// If the container has stopped, what it printed last.
    pub async fn output_if_stopped(&self, container: &str) -> Result<Option<String>> {
        let (Self::Podman(api) | Self::Docker(api)) = self;
        if api.is_running(container).await? {
            return Ok(None);
        }
        api.last_output(container).await.map(Some)
    }
}
