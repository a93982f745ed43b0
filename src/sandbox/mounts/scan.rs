//! Searches a directory tree for what a mount must not expose.

use std::{fs, os::unix::fs::FileTypeExt, path::Path};

use anyhow::{Result, ensure};

use crate::policy::mount::holds_credentials;

/// A tree with more entries than this takes too long to check at each start of a sandbox.
const MAX_ENTRIES: usize = 1_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    FirstLevel,
    WholeTree,
}

/// Fails if the tree holds credentials or a socket. A socket can be used even through a read-only
/// mount.
pub fn scan(root: &Path, depth: Depth) -> Result<()> {
    let root_type = fs::metadata(root)?.file_type();
    ensure!(!root_type.is_socket(), "it is a socket");

    let mut directories = vec![root.to_owned()];
    let mut entry_count = 0;
    while let Some(directory) = directories.pop() {
        let Ok(entries) = fs::read_dir(&directory) else {
            continue;
        };
        for entry in entries.flatten() {
            entry_count += 1;
            ensure!(
                entry_count <= MAX_ENTRIES,
                "it holds more than {MAX_ENTRIES} files; mount a smaller part"
            );
            ensure!(
                !holds_credentials(&directory, &entry.file_name()),
                "it would expose {}",
                entry.path().display()
            );
            let file_type = entry.file_type()?;
            ensure!(
                !file_type.is_socket(),
                "it would expose the socket {}",
                entry.path().display()
            );
            if file_type.is_dir() && depth == Depth::WholeTree {
                directories.push(entry.path());
            }
        }
    }
    Ok(())
}
