//! Finds the runtime's API socket.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{api::Api, service::PodmanService};
use crate::{
    config::types::{Runtime as RuntimeKind, Sandbox},
    platform::user::is_root,
};

const DOCKER_SOCKET: &str = "/var/run/docker.sock";

pub enum Endpoint {
    /// The config or the environment names this socket, so no other is tried.
    Named(PathBuf),
    /// Docker's usual socket.
    DefaultDocker,
    /// Podman's usual socket, or else that of a service of our own.
    DefaultPodman,
}

impl Endpoint {
    pub fn new(settings: &Sandbox) -> Self {
        let (variable, default) = match settings.runtime {
            RuntimeKind::Podman => ("CONTAINER_HOST", Self::DefaultPodman),
            RuntimeKind::Docker => ("DOCKER_HOST", Self::DefaultDocker),
        };
        let named = settings.socket.clone().or_else(|| socket_in(variable));
        named.map_or(default, Self::Named)
    }

    pub async fn connect(&self, own_service: &PodmanService) -> Result<Api> {
        match self {
            Self::Named(socket) => Api::connect(socket).await,
            Self::DefaultDocker => Api::connect(Path::new(DOCKER_SOCKET))
                .await
                .context("is Docker running?"),
            Self::DefaultPodman => {
                if let Some(socket) = usual_podman_socket()
                    && let Ok(api) = Api::connect(&socket).await
                {
                    return Ok(api);
                }
                own_service.connect().await
            }
        }
    }
}

/// The Unix socket that an environment variable names, if it names one.
fn socket_in(variable: &str) -> Option<PathBuf> {
    let address = env::var(variable).ok()?;
    address.strip_prefix("unix://").map(PathBuf::from)
}

fn usual_podman_socket() -> Option<PathBuf> {
    let runtime_dir = if is_root() {
        PathBuf::from("/run")
    } else {
        PathBuf::from(env::var_os("XDG_RUNTIME_DIR")?)
    };
    Some(runtime_dir.join("podman/podman.sock"))
}
