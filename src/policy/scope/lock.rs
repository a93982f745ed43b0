//! The tools that the owner has reviewed, as the lock file records them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A tool as the lock file records it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LockedTool {
    pub description: Value,
    pub schema: Value,
}

/// One server's locked tools, by name.
pub type LockedTools = BTreeMap<String, LockedTool>;

impl LockedTool {
    pub fn of(tool: &Value) -> Self {
        Self {
            description: tool["description"].clone(),
            schema: tool["inputSchema"].clone(),
        }
    }
}

/// Checks that a server's tool is the same as when it was locked.
pub(super) fn check_locked(lock: &LockedTools, name: &str, tool: &Value) -> Result<(), String> {
    let Some(locked) = lock.get(name) else {
        return Err("it is not in the lock file; review it, then run `nonnaclaw lock`".into());
    };
    if *locked != LockedTool::of(tool) {
        return Err("it changed since it was locked; review it, then run `nonnaclaw lock`".into());
    }
    Ok(())
}
