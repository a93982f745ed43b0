//! Child processes.
//!
//! As the sandbox's first process we inherit every orphan, so one reaper waits for all children
//! and hands out their statuses. `tokio::process` would race it for them.

use std::{
    collections::BTreeMap,
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitStatus},
    sync::{Mutex, MutexGuard, PoisonError},
};

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, wait};
use tokio::{
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::watch,
};

use crate::wire::paths;

type Waiting = BTreeMap<i32, watch::Sender<Option<ExitStatus>>>;

fn waiting() -> MutexGuard<'static, Waiting> {
    static WAITING: Mutex<Waiting> = Mutex::new(BTreeMap::new());
    WAITING.lock().unwrap_or_else(PoisonError::into_inner)
}

pub async fn reap(mut child_ended: tokio::signal::unix::Signal) {
    while child_ended.recv().await.is_some() {
        let mut waiting = waiting();
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if let Some(waiter) = waiting.remove(&pid.as_raw_pid()) {
                waiter.send_replace(Some(ExitStatus::from_raw(status.as_raw())));
            }
        }
    }
}

/// The leader of a process group. If it is dropped while it runs, the whole group is killed.
pub struct Child {
    pid: Pid,
    status: watch::Receiver<Option<ExitStatus>>,
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
}

impl Child {
    /// Starts `command` in the group's directory.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut waiting = waiting();
        let child = command.current_dir(paths::GROUP).process_group(0).spawn()?;
        let (pid, (waiter, status)) = (Pid::from_child(&child), watch::channel(None));
        waiting.insert(pid.as_raw_pid(), waiter);
        Ok(Self {
            pid,
            status,
            stdin: child.stdin.map(ChildStdin::from_std).transpose()?,
            stdout: child.stdout.map(ChildStdout::from_std).transpose()?,
            stderr: child.stderr.map(ChildStderr::from_std).transpose()?,
        })
    }

    pub async fn wait(&mut self) -> ExitStatus {
        self.status
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|status| *status)
            .unwrap_or_default()
    }

    pub fn running(&self) -> bool {
        self.status.borrow().is_none()
    }

    /// Kills the whole group, also what the leader has left behind.
    pub fn kill(&self) {
        // It fails only when nothing is left to kill.
        let _ = kill_process_group(self.pid, Signal::KILL);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.running() {
            self.kill();
        }
    }
}
