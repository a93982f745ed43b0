//! Child processes that cannot outlive the daemon.

use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
    sync::LazyLock,
    time::Duration,
};

use anyhow::Context;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{
    Command, {self},
};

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
