//! Removes a directory tree that a sandbox has written.

use std::{fs, io, path::Path};

use anyhow::Result;
use cap_std::fs::{Permissions, PermissionsExt};

use super::walk::walk;
use crate::platform::unlocked::UnlockedDir;

/// The standard library removes a tree by recursion, so a much deeper one could fill the stack.
const MAX_DEPTH: usize = 500;

const ALL_FOR_OWNER: u32 = 0o700;

/// Removes read-only directories too, and follows no symlink below `root`.
pub fn remove_tree(root: &Path) -> Result<()> {
    walk(UnlockedDir::open_path(root)?, 0, |entry, depth| {
        if *depth > MAX_DEPTH {
            return Err(io::Error::other("it is nested too deep"));
        }
        if entry.metadata.is_dir() {
            let writable = Permissions::from_mode(ALL_FOR_OWNER);
            entry.parent.set_permissions(entry.name, writable)?;
        }
        Ok(Some(depth + 1))
    })?;
    Ok(fs::remove_dir_all(root)?)
}
