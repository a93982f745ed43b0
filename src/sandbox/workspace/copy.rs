//! Copies a directory tree that a sandbox may be changing.

use std::{ffi::OsStr, io};

use anyhow::Result;
use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};

use super::walk::{Entry, walk};
use crate::platform::{
    files::copy_with_holes,
    unlocked::{UnlockedDir, open_file},
};

/// The part of a file's mode that is copied. It leaves out the set-user-id bit and its like.
pub const PERMISSION_BITS: u32 = 0o777;

struct Destination {
    directory: Dir,
    is_root: bool,
}

/// Copies the `wanted` entries of a directory, with all that they hold. Symlinks stay symlinks.
/// FIFOs, sockets and whatever vanishes meanwhile are left out.
pub fn copy_tree(from: &Dir, to: &Dir, wanted: &dyn Fn(&OsStr) -> bool) -> Result<()> {
    let root = Destination {
        directory: to.try_clone()?,
        is_root: true,
    };
    let source = UnlockedDir::open(from, ".".as_ref())?;
    walk(source, root, |entry, destination| {
        if destination.is_root && !wanted(entry.name) {
            return Ok(None);
        }
        copy_entry(entry, &destination.directory)
    })
}

/// For a directory, returns where its entries go.
fn copy_entry(entry: &Entry, to: &Dir) -> io::Result<Option<Destination>> {
    let Entry { parent, name, .. } = *entry;
    if entry.metadata.is_dir() {
        to.create_dir_all(name)?;
        return Ok(Some(Destination {
            directory: to.open_dir(name)?,
            is_root: false,
        }));
    }
    if entry.metadata.is_symlink() {
        match parent.read_link_contents(name) {
            // It is no longer a symlink.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
            target => to.symlink_contents(target?, name)?,
        }
    } else if let Some(source) = open_file(parent, name)? {
        let mut options = OpenOptions::new();
        options
            .write(true)
            .create_new(true)
            .mode(entry.metadata.mode() & PERMISSION_BITS);
        copy_with_holes(&source, &to.open_with(name, &options)?.into_std())?;
    }
    Ok(None)
}
