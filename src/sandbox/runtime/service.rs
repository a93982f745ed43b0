//! A `podman system service` of our own, for a machine where Podman has no API socket.

use std::{fs, process::Stdio, time::Duration};

use anyhow::{Context, Result, bail};
use tokio::{process::Command, sync::Mutex, time::sleep};

use super::{api::Api, podman};
use crate::{
    domain::{log_file::LogFile, state_dir::StateDir},
    platform::process::{self, Child, path_in_working_directory},
};

const SOCKET_NAME: &str = "podman.sock";

/// The service holds some 50 MB, so it exits after being idle for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

const START_POLL_INTERVAL: Duration = Duration::from_millis(3);
const EXIT_POLL_INTERVAL: Duration = Duration::from_secs(3);

/// The service inherits the environment variables whose names start with one of these.
const INHERITED_VARIABLES: [&str; 7] = [
    "PATH",
    "HOME",
    "USER",
    "TMPDIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_",
    "CONTAINERS_",
];

pub struct PodmanService {
    state_dir: StateDir,
    child: Mutex<Option<Child>>,
}

impl PodmanService {
    pub fn new(state_dir: StateDir) -> Self {
        Self {
            state_dir,
            child: Mutex::default(),
        }
    }

    /// Connects to the service, and starts it first if it does not answer.
    pub async fn connect(&self) -> Result<Api> {
        let mut current = self.child.lock().await;
        let socket = self.state_dir.run().join(SOCKET_NAME);
        if current.as_mut().is_some_and(is_running)
            && let Ok(api) = Api::connect(&socket).await
        {
            return Ok(api);
        }
        // Dropping a service that does not answer kills it.
        *current = None;
        let _ = fs::remove_file(&socket);

        let child =
            Child::spawn(&mut self.command()).context("install Podman, or set `sandbox.socket`")?;
        let child = current.insert(child);
        let log = LogFile::new(&self.state_dir, "sandbox.podman");
        let stderr = child.process.stderr.take();
        let log_task = stderr.map(|stderr| tokio::spawn(log.clone().follow(stderr)));

        let status = loop {
            if let Ok(api) = Api::connect(&socket).await {
                return Ok(api);
            }
            if let Some(status) = child.process.try_wait()? {
                break status;
            }
            sleep(START_POLL_INTERVAL).await;
        };
        *current = None;
        // The last line of the log usually says why it failed.
        if let Some(log_task) = log_task {
            let _ = log_task.await;
        }
        bail!(log.explain(&format!("`podman system service` failed ({status})")));
    }

    fn command(&self) -> Command {
        let mut command = process::command_with_env("podman", is_inherited);
        if podman::needs_runc() {
            command.args(["--runtime", "runc"]);
        }
        // The real path may be too long for a socket, and Podman takes no relative one.
        let address = format!("unix://{}", path_in_working_directory(SOCKET_NAME));
        let idle_seconds = IDLE_TIMEOUT.as_secs().to_string();
        command
            .args(["system", "service", "--time", &idle_seconds, &address])
            .current_dir(self.state_dir.run())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        command
    }

    /// Waits until the service has exited, and reaps it. Returns at once if there is none.
    pub async fn reap(&self) {
        loop {
            let mut current = self.child.lock().await;
            if let Some(exited) = current.take_if(|child| !is_running(child)) {
                exited.stop().await;
            }
            if current.is_none() {
                return;
            }
            drop(current);
            sleep(EXIT_POLL_INTERVAL).await;
        }
    }

    pub async fn stop(&self) {
        let mut current = self.child.lock().await;
        if let Some(child) = current.take() {
            child.stop().await;
        }
    }
}

fn is_running(child: &mut Child) -> bool {
    matches!(child.process.try_wait(), Ok(None))
}

fn is_inherited(variable: &str) -> bool {
    INHERITED_VARIABLES
        .iter()
        .any(|prefix| variable.starts_with(prefix))
}
