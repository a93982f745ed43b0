//! Which user a sandbox runs as.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use crate::platform::user::{ROOT_ID, UserIds, is_root, unprivileged_user};

/// The user of a sandbox that has these writable mounts. It is never root.
///
/// If the daemon is root, this is the owner of the first mount that does not belong to root.
/// Any other daemon can only use its own user.
pub fn sandbox_user<'a>(writable: impl Iterator<Item = &'a Path>) -> UserIds {
    let mut user = unprivileged_user();
    if !is_root() {
        return user;
    }
    let owned_mount = writable
        .filter_map(|path| fs::metadata(path).ok())
        .find(|metadata| metadata.uid() != ROOT_ID);
    if let Some(metadata) = owned_mount {
        user.uid = metadata.uid();
        if metadata.gid() != ROOT_ID {
            user.gid = metadata.gid();
        }
    }
    user
}
