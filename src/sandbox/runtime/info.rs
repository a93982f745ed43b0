//! What a runtime says about itself.

use serde::Serialize;

/// A runtime's version, and which limits it can enforce.
#[derive(Debug, Clone, Serialize)]
pub struct RuntimeInfo {
    pub version: String,
    pub rootless: bool,
    pub(super) can_limit_memory: bool,
    pub(super) can_limit_cpus: bool,
    pub(super) can_limit_pids: bool,
}

impl RuntimeInfo {
    /// The config keys of the limits that this runtime cannot enforce.
    pub fn unenforced(&self) -> Vec<&'static str> {
        let mut unenforced = Vec::new();
        if !self.can_limit_memory {
            unenforced.push("memory");
        }
        if !self.can_limit_cpus {
            unenforced.push("cpus");
        }
        // In a rootless container, an rlimit bounds the number of processes.
        if !self.can_limit_pids && !self.rootless {
            unenforced.push("pids");
        }
        unenforced
    }
}
