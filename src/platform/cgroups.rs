//! Control groups.

use std::path::Path;

/// Whether the machine mounts both version 1 and version 2 of cgroups.
pub fn both_versions_are_mounted() -> bool {
    Path::new("/sys/fs/cgroup/unified").exists()
}
