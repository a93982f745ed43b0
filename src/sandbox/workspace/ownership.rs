//! Gives files to the user that a sandbox runs as.

use std::{ffi::OsStr, io};

use cap_std::fs::{Dir, MetadataExt};

use super::bounds::{MAX_DEPTH, MAX_ENTRIES};
use crate::platform::{
    directory::{change_owner, open_subdirectory},
    user::{UserIds, is_root},
};

/// The user to whom a daemon that is root gives files.
pub struct NewOwner(UserIds);

impl NewOwner {
    /// Returns `None` unless the daemon is root. Any other daemon is the sandbox's user already,
    /// and a hardened systemd unit forbids it the system call.
    pub fn if_needed(user: UserIds) -> Option<Self> {
        is_root().then_some(Self(user))
    }

    pub fn take_entry(&self, directory: &Dir, name: impl AsRef<OsStr>) -> io::Result<()> {
        change_owner(directory, name.as_ref(), self.0)
    }

    /// Takes a directory and what it holds. A subdirectory that the user already owns is not
    /// entered.
    pub fn take_tree(&self, directory: &Dir) -> io::Result<()> {
        self.take_level(directory, 0)
    }

    fn take_level(&self, directory: &Dir, depth: usize) -> io::Result<()> {
        for entry in directory.entries()?.flatten().take(MAX_ENTRIES) {
            let Ok(metadata) = entry.metadata() else {
                continue;
            };
            if metadata.uid() == self.0.uid {
                continue;
            }
            let name = entry.file_name();
            if metadata.is_dir() && depth < MAX_DEPTH {
                self.take_level(&open_subdirectory(directory, &name)?, depth + 1)?;
            } else {
                self.take_entry(directory, name)?;
            }
        }
        self.take_entry(directory, ".")
    }
}
