//! The processes that run on this machine.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

/// Any process. It may end at any time, and then nothing more is known of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process(Pid);

/// All processes that this one can see.
pub fn all_processes() -> Vec<Process> {
    let Ok(entries) = fs::read_dir("/proc") else {
        return Vec::new();
    };
    entries
        .flatten()
        .filter_map(|entry| Process::from_id(entry.file_name().to_str()?))
        .collect()
}

impl Process {
    fn from_id(id: &str) -> Option<Self> {
        Self::with_id(id.parse().ok()?)
    }

    pub fn with_id(id: i32) -> Option<Self> {
        Pid::from_raw(id).map(Self)
    }

    /// The id of the child that has the id `inner` in its own container.
    pub fn child_with_inner_id(self, inner: i32) -> Option<u32> {
        let children = self.read(&format!("task/{}/children", self.0.as_raw_nonzero()));
        let suffix = format!("\t{inner}");
        let has_inner_id = |line: &str| line.starts_with("NSpid:") && line.ends_with(&suffix);
        let child = children
            .split_whitespace()
            .filter_map(Self::from_id)
            .find(|child| child.read("status").lines().any(has_inner_id))?;
        Some(child.0.as_raw_pid().cast_unsigned())
    }

    /// The name of its program, which the kernel cuts to 15 bytes.
    pub fn name(self) -> String {
        self.read("comm").trim_end().to_owned()
    }

    pub fn has_argument(self, matches: impl Fn(&str) -> bool) -> bool {
        self.read("cmdline").split('\0').any(matches)
    }

    pub fn parent(self) -> Option<Self> {
        let status = self.read("status");
        let id = status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:\t"))?;
        Self::from_id(id)
    }

    /// Sends SIGKILL, if the process is still there and we are allowed to.
    pub fn kill(self) {
        let _ = kill_process(self.0, Signal::KILL);
    }

    fn read(self, file: &str) -> String {
        let id = self.0.as_raw_nonzero();
        fs::read_to_string(format!("/proc/{id}/{file}")).unwrap_or_default()
    }
}
