//! Bounds on a walk through a directory tree that a sandbox controls.

pub const MAX_DEPTH: usize = 100;

/// How many entries of one directory are looked at, where it is safe to leave the rest alone.
pub const MAX_ENTRIES: usize = 100_000;
