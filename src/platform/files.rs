//! Files and directories that only the daemon's user may read.

use std::{
    fs::{DirBuilder, File, OpenOptions},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

/// Creates a directory, and any missing parent, for the daemon's user alone.
pub fn private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options that create a file for the daemon's user alone.
pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.mode(0o600).create(true);
    options
}

/// Writes everything to disk on the file system that holds `path`.
pub fn sync_file_system(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(path)?)?)
}
