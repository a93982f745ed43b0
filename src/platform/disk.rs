//! The room on a file system.

use std::{io, path::Path};

/// With less than this free, a disk counts as full.
pub const MIN_FREE_BYTES: u64 = 64 << 20;

/// What a user other than root can still write to the file system that holds `path`.
pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let stats = rustix::fs::statvfs(path)?;
    Ok(stats.f_bavail.saturating_mul(stats.f_frsize))
}
