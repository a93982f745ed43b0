//! Finds the runtime's API socket, or starts a Podman service to have one.

use std::{env, path::PathBuf, process::Stdio, time::Duration};

use anyhow::{Context, Result, bail};
use tokio::sync::Mutex;

use super::{api::Api, podman};
use crate::{
    config::types::{Runtime, Sandbox},
    domain::{log_file::LogFile, state_dir::StateDir},
    platform::process::{
        Child, {self},
    },
};

/// Our own service holds some 50 MB, so it exits after this many idle seconds.
const IDLE_SECONDS: &str = "5";

pub struct Endpoint {
    kind: Runtime,
    /// Named by the config or the environment, so nothing else will do.
    named: Option<PathBuf>,
    layout: StateDir,
    service: Mutex<Option<Child>>,
}

impl Endpoint {
    pub fn new(settings: &Sandbox, layout: StateDir) -> Self {
        let variable = if settings.runtime == Runtime::Podman {
            "CONTAINER_HOST"
        } else {
            "DOCKER_HOST"
        };
        let from_env = || Some(env::var(variable).ok()?.strip_prefix("unix://")?.into());
        Self {
            kind: settings.runtime,
            named: settings.socket.clone().or_else(from_env),
            layout,
            service: Mutex::default(),
        }
    }

    pub async fn connect(&self) -> Result<Api> {
        let usual = match (&self.named, self.kind) {
            (Some(socket), _) => return Api::connect(socket).await,
            (None, Runtime::Docker) => {
                return Api::connect("/var/run/docker.sock".as_ref())
                    .await
                    .context("is Docker running?");
            }
            (None, Runtime::Podman) if rustix::process::geteuid().is_root() => Some("/run".into()),
            (None, Runtime::Podman) => env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from),
        };
        if let Some(run) = usual
            && let Ok(api) = Api::connect(&run.join("podman/podman.sock")).await
        {
            return Ok(api);
        }
        self.own_service().await
    }

    async fn own_service(&self) -> Result<Api> {
        let mut service = self.service.lock().await;
        let socket = self.layout.run().join("podman.sock");
        if let Some(running) = service.as_mut() {
            if let (Ok(None), Ok(api)) = (running.process.try_wait(), Api::connect(&socket).await) {
                return Ok(api);
            }
            *service = None;
        }
        let _ = std::fs::remove_file(&socket);
        let wanted = [
            "PATH",
            "HOME",
            "USER",
            "TMPDIR",
            "DBUS_SESSION_BUS_ADDRESS",
            "XDG_",
            "CONTAINERS_",
        ];
        let mut command = process::bare("podman", |name| {
            wanted.iter().any(|wanted| name.starts_with(wanted))
        });
        if podman::needs_runc() {
            command.args(["--runtime", "runc"]);
        }
        // The path may be too long for a socket, and Podman takes no relative one.
        command
            .args([
                "system",
                "service",
                "--time",
                IDLE_SECONDS,
                "unix:///proc/self/cwd/podman.sock",
            ])
            .current_dir(self.layout.run());
        let child = Child::spawn(
            command
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::piped()),
        );
        let child = service.insert(child.context("install Podman, or set `sandbox.socket`")?);
        let log = LogFile::new(&self.layout, "sandbox.podman");
        let said = child
            .process
            .stderr
            .take()
            .map(|errors| tokio::spawn(log.clone().follow(errors)));
        loop {
            if let Ok(api) = Api::connect(&socket).await {
                return Ok(api);
            }
            if let Some(status) = child.process.try_wait()? {
                *service = None;
                futures::future::OptionFuture::from(said).await;
                bail!(log.explain(&format!("`podman system service` failed ({status})")));
            }
            tokio::time::sleep(Duration::from_millis(3)).await;
        }
    }

    /// Waits for our own service to exit, and reaps it.
    pub async fn reap(&self) {
        loop {
            let mut service = self.service.lock().await;
            match service.as_mut().map(|child| child.process.try_wait()) {
                Some(Ok(None)) => drop(service),
                _ => {
                    return futures::future::OptionFuture::from(service.take().map(Child::stop))
                        .await
                        .unwrap_or(());
                }
            }
            tokio::time::sleep(Duration::from_secs(3)).await;
        }
    }

    pub async fn stop(&self) {
        if let Some(service) = self.service.lock().await.take() {
            service.stop().await;
        }
    }
}
