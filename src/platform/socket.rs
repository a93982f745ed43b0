//! Unix sockets, at paths of any length.

use std::{
    fs::{
        File, {self},
    },
    io,
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
};

use tokio::net::{UnixListener, UnixStream};

/// A name for a socket that fits the kernel's 107 bytes, valid while this value lives.
pub struct ShortPath {
    pub path: PathBuf,
    _directory: Option<File>,
}

impl ShortPath {
    pub fn new(path: &Path) -> io::Result<Self> {
        match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) if path.as_os_str().len() > 100 => {
                let directory = File::open(parent)?;
                let path =
                    Path::new(&format!("/proc/self/fd/{}", directory.as_raw_fd())).join(name);
                Ok(Self {
                    path,
                    _directory: Some(directory),
                })
            }
            _ => Ok(Self {
                path: path.into(),
                _directory: None,
            }),
        }
    }
}

/// Listens at `path`, in place of any socket that a crash left there.
pub fn listen(path: &Path, mode: u32) -> io::Result<UnixListener> {
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(&ShortPath::new(path)?.path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(mode))?;
    Ok(listener)
}

pub async fn connect(path: &Path) -> io::Result<UnixStream> {
    UnixStream::connect(&ShortPath::new(path)?.path).await
}
