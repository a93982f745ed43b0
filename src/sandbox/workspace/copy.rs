//! Copies a directory tree that a sandbox may be changing.

use std::{
    ffi::OsStr,
    io::{self, Read},
};

use anyhow::{Context, Result, ensure};
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};

use super::bounds::MAX_DEPTH;
use crate::{
    domain::text::one_line,
    platform::directory::{open_file_without_blocking, open_subdirectory},
};

/// The part of a file's mode that is copied. It leaves out the set-user-id bit and its like.
const PERMISSION_BITS: u32 = 0o777;

/// Copies the `wanted` entries of a directory, with all that they hold. Symlinks stay symlinks.
/// FIFOs and sockets are left out.
pub fn copy_tree(from: &Dir, to: &Dir, wanted: &dyn Fn(&OsStr) -> bool) -> Result<()> {
    copy_level(from, to, wanted, 0)
}

fn copy_level(from: &Dir, to: &Dir, wanted: &dyn Fn(&OsStr) -> bool, depth: usize) -> Result<()> {
    ensure!(
        depth < MAX_DEPTH,
        "directories are nested more than {MAX_DEPTH} deep"
    );
    for entry in from.entries()? {
        let name = entry?.file_name();
        if wanted(&name) {
            copy_entry(from, to, &name, depth)
                .with_context(|| one_line(&name.to_string_lossy()))?;
        }
    }
    Ok(())
}

fn copy_entry(from: &Dir, to: &Dir, name: &OsStr, depth: usize) -> Result<()> {
    let Ok(metadata) = from.symlink_metadata(name) else {
        // It may have been removed since it was listed.
        return Ok(());
    };
    if metadata.is_dir() {
        to.create_dir_all(name)?;
        let source = open_subdirectory(from, name)?;
        let destination = to.open_dir(name)?;
        copy_level(&source, &destination, &|_| true, depth + 1)?;
    } else if metadata.is_symlink() {
        to.symlink_contents(from.read_link_contents(name)?, name)?;
    } else if metadata.is_file() {
        copy_file(from, to, name, &metadata)?;
    }
    Ok(())
}

fn copy_file(from: &Dir, to: &Dir, name: &OsStr, metadata: &Metadata) -> io::Result<()> {
    let mut options = OpenOptions::new();
    options
        .write(true)
        .create_new(true)
        .mode(metadata.mode() & PERMISSION_BITS);
    let mut destination = to.open_with(name, &options)?.into_std();
    let source = open_file_without_blocking(from, name.as_ref())?.into_std();
    // A file that keeps growing must not keep the copy going.
    io::copy(&mut source.take(metadata.len()), &mut destination)?;
    Ok(())
}
