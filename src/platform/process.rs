//! Child processes that cannot outlive this one.

use std::{
    env,
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
    process::Stdio,
    sync::LazyLock,
    time::Duration,
};

use anyhow::Context;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{self, Command};

/// As a skill's `command`, this always means the running binary, whatever is on the `PATH`.
pub const OWN_NAME: &str = env!("CARGO_PKG_NAME");

/// How long a child has between SIGTERM and SIGKILL.
const STOP_GRACE_PERIOD: Duration = Duration::from_secs(2);

/// Ignores the signals that ask its group to end, waits until its input closes, and then kills the
/// whole group.
const GUARD_SCRIPT: &str = "trap '' TERM INT HUP; read _; kill -s KILL 0";

/// The path of this program. It is looked up at the first call, so call this early: an upgrade may
/// unlink the file.
pub fn own_binary() -> &'static Path {
    static PATH: LazyLock<PathBuf> =
        LazyLock::new(|| env::current_exe().unwrap_or_else(|_| OWN_NAME.into()));
    &PATH
}

/// A command that inherits only the environment variables whose names `keep` accepts.
pub fn command_with_env(program: impl AsRef<OsStr>, keep: impl Fn(&str) -> bool) -> Command {
    let variables = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(&keep));
    let mut command = Command::new(program);
    command.env_clear().envs(variables);
    command
}

/// A path that leads to `file_name` in the working directory of whichever process uses it. It is
/// absolute, and it is short however long the directory's own path is.
pub fn path_in_working_directory(file_name: &str) -> String {
    format!("/proc/self/cwd/{file_name}")
}

/// A process and all that it starts.
///
/// The process group is led by a guard: a shell that waits on a pipe from this process. When the
/// pipe closes, because this value is dropped or this process is killed, the guard kills the group.
pub struct Child {
    pub process: process::Child,
    guard: process::Child,
}

impl Child {
    pub fn spawn(command: &mut Command) -> anyhow::Result<Self> {
        let guard = spawn_guard().context("cannot run /bin/sh")?;
        let group = guard.id().context("/bin/sh ended at once")?;
        command.process_group(group.cast_signed());
        let process = command.spawn().with_context(|| {
            let program = command.as_std().get_program();
            format!("cannot run `{}`", program.display())
        })?;
        Ok(Self { process, guard })
    }

    /// Asks the process group to end, and kills what is left of it after a grace period.
    pub async fn stop(mut self) {
        self.signal_group(Signal::TERM);
        let _ = tokio::time::timeout(STOP_GRACE_PERIOD, self.process.wait()).await;
        self.signal_group(Signal::KILL);
        let _ = tokio::join!(self.process.kill(), self.guard.wait());
    }

    fn signal_group(&self, signal: Signal) {
        if let Some(id) = self.guard.id()
            && let Some(group) = Pid::from_raw(id.cast_signed())
        {
            let _ = kill_process_group(group, signal);
        }
    }
}

/// Starts a guard as the leader of a new process group.
fn spawn_guard() -> io::Result<process::Child> {
    Command::new("/bin/sh")
        .args(["-c", GUARD_SCRIPT])
        .env_clear()
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}
