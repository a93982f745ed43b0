//! The processes that the benchmark has started, and what /proc says of them.

use std::{collections::HashMap, fs, process::Child, thread, time::Duration};

use rustix::process::Signal;

use crate::harness::{signal, until};

/// A process that gets SIGTERM when this is dropped.
pub struct OwnedChild(pub Child);

impl OwnedChild {
    pub fn pid(&self) -> u64 {
        self.0.id().into()
    }

    pub fn has_exited(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }
}

impl Drop for OwnedChild {
    fn drop(&mut self) {
        if !self.has_exited() {
            signal(self.pid(), Signal::TERM);
            let _ = self.0.wait();
        }
    }
}

/// Empty once the process has gone.
fn read(pid: u64, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

/// The number after `name` at the start of a line.
pub fn field(text: &str, name: &str) -> u64 {
    text.lines()
        .find_map(|line| {
            line.strip_prefix(name)?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        })
        .unwrap_or(0)
}

fn memory(pid: u64, kinds: &[&str]) -> f64 {
    let sums = read(pid, "smaps_rollup");
    assert!(!sums.is_empty(), "cannot read the memory of process {pid}");
    kinds
        .iter()
        .map(|kind| field(&sums, kind) as f64 * 1024.0)
        .sum()
}

pub fn rss(pid: u64) -> f64 {
    memory(pid, &["Rss:"])
}

/// The part of its RSS that is no copy of a file, and so is the same whatever else runs.
pub fn anonymous(pid: u64) -> f64 {
    memory(pid, &["Anonymous:"])
}

/// The part of its RSS that no other process shares.
pub fn private(pid: u64) -> f64 {
    memory(pid, &["Private_Clean:", "Private_Dirty:"])
}

/// Its RSS, with each shared page divided among those that share it.
pub fn proportional(pid: u64) -> f64 {
    memory(pid, &["Pss:"])
}

pub fn parent(pid: u64) -> u64 {
    field(&read(pid, "status"), "PPid:")
}

pub fn peak_rss(pid: u64) -> f64 {
    field(&read(pid, "status"), "VmHWM:") as f64 * 1024.0
}

/// Empty for a zombie.
pub fn command_line(pid: u64) -> String {
    read(pid, "cmdline").replace('\0', " ")
}

fn numbered(directory: &str) -> impl Iterator<Item = u64> + use<> {
    fs::read_dir(directory)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// Its living children.
pub fn children(of: u64) -> Vec<u64> {
    let is_child = |pid: &u64| parent(*pid) == of && !command_line(*pid).is_empty();
    numbered("/proc").filter(is_child).collect()
}

pub fn with_descendants(pid: u64) -> Vec<u64> {
    let descendants = children(pid).into_iter().flat_map(with_descendants);
    descendants.chain([pid]).collect()
}

pub fn has_podman_service(daemon: u64) -> bool {
    children(daemon)
        .into_iter()
        .any(|child| command_line(child).contains(" system service "))
}

/// Each thread's context switches so far. They are unchanged only if no thread ran, began or ended.
pub fn switches(pid: u64) -> HashMap<u64, u64> {
    let of_thread = |thread| {
        let status = read(pid, &format!("task/{thread}/status"));
        (
            thread,
            field(&status, "voluntary_ctxt_switches:")
                + field(&status, "nonvoluntary_ctxt_switches:"),
        )
    };
    numbered(&format!("/proc/{pid}/task"))
        .map(of_thread)
        .collect()
}

/// In user and kernel mode, to a hundredth of a second.
pub fn cpu_seconds(pid: u64) -> f64 {
    let stat = read(pid, "stat");
    let after_name = stat.rsplit(") ").next().unwrap_or_default().split(' ');
    after_name
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap() / 100.0)
        .sum()
}

/// Waits until work that a process put off is done, so that it is not charged to the next timing.
pub fn await_quiet(pid: u64) {
    until("a process to fall quiet", || {
        let before = cpu_seconds(pid);
        thread::sleep(Duration::from_millis(120));
        cpu_seconds(pid) - before < 0.015
    });
}
