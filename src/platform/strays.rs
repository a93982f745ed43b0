//! A Podman that is killed while it starts a container forgets that container's processes, and no
//! removal ends them.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

/// Kills the monitor of each container whose name has `mark` in it, and what that monitor holds.
pub fn kill(mark: &str) {
    let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids: Vec<i32> = pids
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    let read = |pid: &i32, file: &str| {
        fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
    };
    let named = |pid: &i32| {
        read(pid, "cmdline")
            .split('\0')
            .any(|word| word.starts_with("nonnaclaw-") && word.contains(mark))
    };
    let monitors: Vec<_> = pids
        .iter()
        .filter(|pid| read(pid, "comm").contains("conmon") && named(pid))
        .collect();
    let held = |pid: &&i32| {
        monitors
            .iter()
            .any(|monitor| read(pid, "status").contains(&format!("\nPPid:\t{monitor}\n")))
    };
    for pid in pids
        .iter()
        .filter(held)
        .chain(monitors.iter().copied())
        .filter_map(|pid| Pid::from_raw(*pid))
    {
        let _ = kill_process(pid, Signal::KILL);
    }
}
