//! Files and directories, by their paths.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Read},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::Path,
};

use jiff::Timestamp;
use rustix::{
    fs::{OFlags, SeekFrom, seek, syncfs},
    io::Errno,
};

/// `O_NONBLOCK`, as `custom_flags` takes it.
pub(super) const NON_BLOCKING: i32 = OFlags::NONBLOCK.bits().cast_signed();

/// Creates a directory, and any missing parent, that only this process's user may use.
pub fn private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Creates a directory, and any missing parent, that any user may read, whatever the umask is.
pub fn public_dir(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), public_dir)?;
    fs::create_dir(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o755))
}

/// Whether this is a file that some user may run.
pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o111 != 0)
}

/// Whether a directory exists and is not empty. One that cannot be read is taken not to be empty.
pub fn has_entries(dir: &Path) -> bool {
    fs::read_dir(dir).map_or_else(|_| dir.is_dir(), |mut entries| entries.next().is_some())
}

/// Options that create a file that only this process's user may use.
pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.mode(0o600).create(true);
    options
}

/// Opens a file for reading. If it is a FIFO, this does not wait for a writer.
pub fn open_without_blocking(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(NON_BLOCKING)
        .open(path)
}

/// When the content or the metadata of a file last changed. A symlink is not followed.
pub fn last_changed_at(path: &Path) -> Option<Timestamp> {
    let metadata = fs::symlink_metadata(path).ok()?;
    let nanoseconds = metadata.ctime_nsec().try_into().ok()?;
    Timestamp::new(metadata.ctime(), nanoseconds).ok()
}

/// Writes everything to disk on the file system that holds `path`.
pub fn sync_file_system(path: &Path) -> io::Result<()> {
    Ok(syncfs(File::open(path)?)?)
}

/// Copies a file into an empty one, and leaves its holes as holes. What is added to it meanwhile is
/// left out, so that a file that keeps growing cannot keep the copy going.
pub fn copy_with_holes(source: &File, mut destination: &File) -> io::Result<()> {
    let length = source.metadata()?.len();
    let mut position = 0;
    while position < length {
        let data = seek(source, SeekFrom::Data(position))
            .and_then(|start| Ok(start..seek(source, SeekFrom::Hole(start))?.min(length)));
        let data = match data {
            Ok(data) if !data.is_empty() => data,
            Ok(_) | Err(Errno::NXIO) => break,
            // This file system cannot tell where the holes are.
            Err(Errno::INVAL) => position..length,
            Err(error) => return Err(error.into()),
        };
        seek(source, SeekFrom::Start(data.start))?;
        seek(destination, SeekFrom::Start(data.start))?;
        io::copy(&mut source.take(data.end - data.start), &mut destination)?;
        position = data.end;
    }
    destination.set_len(length.min(source.metadata()?.len()))
}
