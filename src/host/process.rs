//! Child processes that cannot outlive the daemon.

use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Context, anyhow};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{self, Command};

use super::layout::private_dir;
use crate::config::desired::Process;

/// What a skill inherits, in upper or lower case, besides `LC_*`.
const INHERITED: &[&str] = &[
    "PATH",
    "LANG",
    "LANGUAGE",
    "LOCALE_ARCHIVE",
    "TZ",
    "TZDIR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
];

/// This program, as it was found before an upgrade could unlink it.
pub fn own_binary() -> &'static Path {
    static PATH: LazyLock<PathBuf> =
        LazyLock::new(|| env::current_exe().unwrap_or_else(|_| "nonnaclaw".into()));
    &PATH
}

/// A command with only the variables that `keep` accepts.
pub fn bare(program: impl AsRef<std::ffi::OsStr>, keep: impl Fn(&str) -> bool) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(env::vars_os().filter(|(name, _)| name.to_str().is_some_and(&keep)));
    command
}

/// `nonnaclaw` means this very binary, whatever is on the `PATH`.
pub fn program(process: &Process) -> &Path {
    if process.command == "nonnaclaw" {
        own_binary()
    } else {
        Path::new(&process.command)
    }
}

/// A skill's program, with its private `HOME` made and none of the daemon's own secrets.
pub fn command(process: &Process) -> anyhow::Result<Command> {
    private_dir(&process.home)
        .with_context(|| format!("cannot create {}", process.home.display()))?;
    anyhow::ensure!(
        process.cwd.is_dir(),
        "its working directory {} does not exist",
        process.cwd.display()
    );
    let mut command = bare(program(process), |name| {
        name.starts_with("LC_") || INHERITED.contains(&&*name.to_uppercase())
    });
    command
        .args(&process.args)
        .current_dir(&process.cwd)
        .env("HOME", &process.home);
    for (name, value) in &process.env {
        command.env(
            name,
            value.expose().map_err(|why| anyhow!("{name}: {why}"))?,
        );
    }
    Ok(command)
}

/// A process and all that it starts.
///
/// The process group is led by a shell that waits on a pipe from the daemon. When the pipe closes,
/// because this value is dropped or the daemon is killed, the shell kills the group.
pub struct Child {
    pub process: process::Child,
    guard: process::Child,
}

impl Child {
    pub fn spawn(command: &mut Command) -> anyhow::Result<Self> {
        let mut guard = bare("/bin/sh", |_| false);
        guard
            .args(["-c", "trap '' TERM INT HUP; read _; kill -s KILL 0"])
            .process_group(0);
        let guard = guard
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let guard = guard.context("cannot run /bin/sh")?;
        let group = guard.id().context("/bin/sh ended at once")?;
        let process = command.process_group(group.cast_signed()).spawn();
        let process = process.with_context(|| {
            format!("cannot run `{}`", command.as_std().get_program().display())
        })?;
        Ok(Self { process, guard })
    }

    /// Asks the group to end, and two seconds later makes it.
    pub async fn stop(mut self) {
        self.signal(Signal::TERM);
        let _ = tokio::time::timeout(Duration::from_secs(2), self.process.wait()).await;
        self.signal(Signal::KILL);
        let _ = tokio::join!(self.process.kill(), self.guard.wait());
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = self
            .guard
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()))
        {
            let _ = kill_process_group(group, signal);
        }
    }
}
