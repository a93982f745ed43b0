//! Processes that Podman has lost. If it is killed while it starts a container, it forgets that
//! container's processes, and removing the container does not end them.

use super::names::is_container_name_with;
use crate::platform::process_table::{Process, all_processes};

/// The program that Podman runs as the parent of each container.
const MONITOR: &str = "conmon";

/// Kills the monitor of each container that has `name_part` in its name, and the monitor's
/// children.
pub fn kill(name_part: &str) {
    let processes = all_processes();
    let monitors: Vec<Process> = processes
        .iter()
        .copied()
        .filter(|process| is_monitor_of(*process, name_part))
        .collect();
    if monitors.is_empty() {
        return;
    }
    for process in processes {
        if let Some(parent) = process.parent()
            && monitors.contains(&parent)
        {
            process.kill();
        }
    }
    for monitor in monitors {
        monitor.kill();
    }
}

fn is_monitor_of(process: Process, name_part: &str) -> bool {
    process.name().contains(MONITOR)
        && process.has_argument(|argument| is_container_name_with(argument, name_part))
}
