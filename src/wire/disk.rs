//! What the host and a sandbox say to each other about the disk.

use serde::{Deserialize, Serialize};

/// The link on which the agent says that free space has changed while other processes run in the
/// sandbox. Each message is a big-endian `u64`: the bytes in deleted files that they hold open.
pub const LINK: &str = "disk";

/// A smaller change in free space is not reported.
pub const MIN_CHANGE_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskLimits {
    /// No new command or file tool may make a file larger than this.
    pub max_file_bytes: u64,
    /// What the model is told while its group has no room.
    pub notice: Option<String>,
}

impl DiskLimits {
    pub const NONE: Self = Self {
        max_file_bytes: u64::MAX,
        notice: None,
    };
}
