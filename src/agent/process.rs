//! Child processes.
//!
//! As the sandbox's first process, the agent inherits every orphan. So one task waits for all
//! children and hands out their exit statuses. `tokio::process` would compete with it for them.

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::Path,
    process::{Command, ExitStatus},
    sync::{Mutex, MutexGuard, PoisonError},
};

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process_group, wait, waitid,
};
use tokio::{
    process::{ChildStderr, ChildStdin, ChildStdout},
    signal::unix::Signal as SignalStream,
    sync::{Notify, watch},
};

use super::file;
use crate::wire::paths;

/// The agent's own process group. To kill it would mean to kill every process.
const AGENT_GROUP: i32 = 1;

/// Where to send the exit status of each running child, by its process id.
type StatusSenders = BTreeMap<i32, watch::Sender<Option<ExitStatus>>>;

fn lock_status_senders() -> MutexGuard<'static, StatusSenders> {
    static SENDERS: Mutex<StatusSenders> = Mutex::new(BTreeMap::new());
    SENDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

static CHILD_STARTED: Notify = Notify::const_new();

/// Returns at once if the agent has a child, which it has while any other process runs here, or if
/// it had one at the last call. Otherwise it waits until one is started.
pub async fn wait_for_any_child() {
    let only_look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if waitid(WaitId::All, only_look).is_ok() {
        CHILD_STARTED.notify_one();
    } else {
        CHILD_STARTED.notified().await;
    }
}

pub async fn reap_children(mut child_ended: SignalStream) {
    while child_ended.recv().await.is_some() {
        let mut senders = lock_status_senders();
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if let Some(sender) = senders.remove(&pid.as_raw_pid()) {
                sender.send_replace(Some(ExitStatus::from_raw(status.as_raw())));
            }
        }
    }
}

/// The leader of a process group. If it is dropped while it runs, it is killed.
pub struct Child {
    pid: Pid,
    status: watch::Receiver<Option<ExitStatus>>,
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
}

impl Child {
    /// Starts `command` in the group's directory, unless it has a directory of its own.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        if command.get_current_dir().is_none() {
            command.current_dir(paths::GROUP);
        }
        // The lock is taken first, so that the child cannot be reaped before it is registered.
        let mut senders = lock_status_senders();
        let child = command.process_group(0).spawn()?;
        let pid = Pid::from_child(&child);
        let (sender, status) = watch::channel(None);
        senders.insert(pid.as_raw_pid(), sender);
        CHILD_STARTED.notify_one();
        Ok(Self {
            pid,
            status,
            stdin: child.stdin.map(ChildStdin::from_std).transpose()?,
            stdout: child.stdout.map(ChildStdout::from_std).transpose()?,
            stderr: child.stderr.map(ChildStderr::from_std).transpose()?,
        })
    }

    pub async fn wait(&mut self) -> ExitStatus {
        match self.status.wait_for(Option::is_some).await {
            Ok(status) => status.unwrap_or_default(),
            Err(_) => ExitStatus::default(),
        }
    }

    pub fn pid(&self) -> i32 {
        self.pid.as_raw_pid()
    }

    /// Asks its process group to end.
    pub fn terminate(&self) {
        let _ = kill_process_group(self.pid, Signal::TERM);
    }

    pub fn is_running(&self) -> bool {
        self.status.borrow().is_none()
    }

    /// Kills the whole process group, even if its leader has ended. It also kills the descendants
    /// that have moved to a group of their own, as the program `timeout` does.
    pub fn kill(&self) {
        let groups = descendant_groups(self.pid.as_raw_pid(), &list_processes());
        ProcessGroups(groups).kill();
    }

    /// The process groups that its descendants are in now, other than its own.
    pub fn other_groups(&self) -> ProcessGroups {
        let own_group = self.pid.as_raw_pid();
        let mut groups = descendant_groups(own_group, &list_processes());
        groups.retain(|group| *group != own_group);
        ProcessGroups(groups)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.is_running() {
            self.kill();
        }
    }
}

/// The process groups of all processes that have `entry`, a `NAME=value`, in their environment.
pub fn groups_with_variable(entry: &str) -> ProcessGroups {
    let has_entry = |process: &ProcessIds| {
        let environment = fs::read(format!("/proc/{}/environ", process.pid)).unwrap_or_default();
        environment
            .split(|byte| *byte == 0)
            .any(|found| found == entry.as_bytes())
    };
    let groups = list_processes()
        .into_iter()
        .filter(|process| process.group > AGENT_GROUP && has_entry(process))
        .map(|process| process.group);
    ProcessGroups(groups.collect())
}

/// The process groups that no running [`Child`] leads: background jobs, and what children detached.
pub fn groups_without_own_leader() -> ProcessGroups {
    let children = lock_status_senders();
    let groups = list_processes()
        .into_iter()
        .map(|process| process.group)
        .filter(|group| *group > AGENT_GROUP && !children.contains_key(group));
    ProcessGroups(groups.collect())
}

pub struct ProcessGroups(Vec<i32>);

impl ProcessGroups {
    pub fn kill(self) {
        for group in self.0.into_iter().filter_map(Pid::from_raw) {
            // This fails only when nothing is left to kill.
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

struct ProcessIds {
    pid: i32,
    parent: i32,
    group: i32,
}

fn list_processes() -> Vec<ProcessIds> {
    file::entries(Path::new("/proc"))
        .filter_map(|entry| read_process_ids(entry.file_name().to_str()?.parse().ok()?))
        .collect()
}

fn read_process_ids(pid: i32) -> Option<ProcessIds> {
    // The line is "pid (name) state parent group ...", and the name can hold any bytes.
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (_, after_name) = stat.rsplit_once(')')?;
    let mut fields = after_name.split_whitespace().skip(1);
    Some(ProcessIds {
        pid,
        parent: fields.next()?.parse().ok()?,
        group: fields.next()?.parse().ok()?,
    })
}

/// The process group `root`, and the groups of all descendants of its members.
fn descendant_groups(root: i32, processes: &[ProcessIds]) -> Vec<i32> {
    let mut groups = vec![root];
    let mut visited = 0;
    while let Some(&group) = groups.get(visited) {
        visited += 1;
        for member in processes.iter().filter(|process| process.group == group) {
            for child in processes.iter().filter(|other| other.parent == member.pid) {
                if child.group > AGENT_GROUP && !groups.contains(&child.group) {
                    groups.push(child.group);
                }
            }
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descendants_in_other_groups_are_found_and_strangers_are_not() {
        let process = |pid, parent, group| ProcessIds { pid, parent, group };
        let processes = [
            process(1, 0, 1),
            process(5, 1, 5),
            process(10, 1, 10),
            process(11, 10, 11),
            process(12, 11, 12),
            process(13, 1, 10),
            process(14, 13, 14),
            process(15, 10, 1),
        ];
        assert_eq!(descendant_groups(10, &processes), [10, 11, 14, 12]);
    }
}
