//! Operations on the entries of an open directory that another process may be changing.

use std::{ffi::OsStr, io, path::Path};

use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use rustix::fs::{AtFlags, Gid, Mode, OFlags, Uid, chownat, openat};

use super::{files::NON_BLOCKING, user::UserIds};

/// Opens a file for reading. If it is a FIFO, this does not wait for a writer.
pub fn open_file_without_blocking(directory: &Dir, path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(NON_BLOCKING);
    directory.open_with(path, &options)
}

/// Opens the entry `name` as a directory. This fails if the entry is a symlink.
pub fn open_subdirectory(directory: &Dir, name: &OsStr) -> io::Result<Dir> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let descriptor = openat(directory, name, flags, Mode::empty())?;
    Ok(Dir::from_std_file(descriptor.into()))
}

/// Changes the owner of the entry `name`. If it is a symlink, its target is left alone.
pub fn change_owner(directory: &Dir, name: &OsStr, owner: UserIds) -> io::Result<()> {
    let uid = Some(Uid::from_raw(owner.uid));
    let gid = Some(Gid::from_raw(owner.gid));
    chownat(directory, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(())
}
