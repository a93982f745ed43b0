//! Reads files and directories of our own user whose mode does not allow it.
//!
//! A sandbox runs as the daemon's user, so it can close its files to the daemon. Their mode is
//! widened for as long as is needed, and then put back. No symlink is followed.

use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    io,
    ops::Deref,
    os::{
        fd::{AsFd, AsRawFd},
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use cap_std::fs::Dir;
use rustix::{
    fs::{CWD, Mode, OFlags, openat},
    io::Errno,
};

use super::user::{is_root, own_uid};

const OWNER_READ: u32 = 0o400;
const OWNER_READ_AND_SEARCH: u32 = 0o500;

/// A directory that can be listed and searched while this lives.
pub struct UnlockedDir {
    directory: Dir,
    _handle: Handle,
}

impl UnlockedDir {
    pub fn open(parent: impl AsFd, name: &OsStr) -> io::Result<Self> {
        let mut handle = Handle::open(parent, name, OFlags::DIRECTORY)?;
        let directory = Dir::from_std_file(handle.unlock(OWNER_READ_AND_SEARCH)?);
        Ok(Self {
            directory,
            _handle: handle,
        })
    }

    /// Follows symlinks, so no sandbox may control `path`.
    pub fn open_path(path: &Path) -> io::Result<Self> {
        Self::open(CWD, path.canonicalize()?.as_os_str())
    }
}

impl Deref for UnlockedDir {
    type Target = Dir;

    fn deref(&self) -> &Dir {
        &self.directory
    }
}

/// Opens the entry `name` for reading. `None` if it is not a regular file.
pub fn open_file(parent: &Dir, name: &OsStr) -> io::Result<Option<File>> {
    let mut handle = Handle::open(parent, name, OFlags::empty())?;
    if !handle.file.metadata()?.is_file() {
        return Ok(None);
    }
    handle.unlock(OWNER_READ).map(Some)
}

/// Whether `error` says that an entry was removed, or replaced by another kind, since it was listed.
pub fn is_gone(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
    )
}

/// Refers to one file, wherever it is moved, without having opened it for reading.
struct Handle {
    file: File,
    mode_to_restore: Option<u32>,
}

impl Handle {
    fn open(parent: impl AsFd, name: &OsStr, flags: OFlags) -> io::Result<Self> {
        let flags = flags | OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(Self {
            file: openat(parent, name, flags, Mode::empty())?.into(),
            mode_to_restore: None,
        })
    }

    fn unlock(&mut self, needed: u32) -> io::Result<File> {
        let metadata = self.file.metadata()?;
        let mode = metadata.mode();
        if mode & needed != needed && metadata.uid() == own_uid() && !is_root() {
            self.set_mode(mode | needed)?;
            self.mode_to_restore = Some(mode);
        }
        File::open(self.path())
    }

    fn set_mode(&self, mode: u32) -> io::Result<()> {
        fs::set_permissions(self.path(), Permissions::from_mode(mode))
    }

    fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(mode) = self.mode_to_restore {
            // At worst the owner keeps the right to read its own file.
            let _ = self.set_mode(mode);
        }
    }
}
