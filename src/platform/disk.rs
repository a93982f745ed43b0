//! The room on a file system, and where file systems are.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// With less than this free, a disk counts as full.
pub const MIN_FREE_BYTES: u64 = 64 << 20;

/// The size of a file system, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Space {
    pub total: u64,
    /// What a user other than root can still write.
    pub free: u64,
}

impl Space {
    pub const ENDLESS: Self = Self {
        total: u64::MAX,
        free: u64::MAX,
    };
}

/// The size of the file system that holds `path`. One that gives its size as zero is endless.
pub fn space(path: &Path) -> io::Result<Space> {
    let stats = rustix::fs::statvfs(path)?;
    if stats.f_blocks == 0 {
        return Ok(Space::ENDLESS);
    }
    Ok(Space {
        total: stats.f_blocks.saturating_mul(stats.f_frsize),
        free: stats.f_bavail.saturating_mul(stats.f_frsize),
    })
}

/// What a user other than root can still write to the file system that holds `path`.
pub fn free_bytes(path: &Path) -> io::Result<u64> {
    Ok(space(path)?.free)
}

/// Where file systems are mounted, as this process sees it.
pub fn mount_points() -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mounts")?;
    let table = String::from_utf8_lossy(&table);
    let points = table.lines().filter_map(|line| line.split(' ').nth(1));
    let unescape = |point: &str| {
        let escapes = [
            ("\\040", " "),
            ("\\011", "\t"),
            ("\\012", "\n"),
            ("\\134", "\\"),
        ];
        let replace = |text: String, (escape, plain)| text.replace(escape, plain);
        PathBuf::from(escapes.into_iter().fold(point.into(), replace))
    };
    Ok(points.map(unescape).collect())
}
