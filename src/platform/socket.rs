//! Unix sockets at paths of any length, and socket options.

use std::{
    fs::{self, File},
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::fs::PermissionsExt,
    },
    path::{Path, PathBuf},
};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg, sockopt};
use tokio::{
    io::Interest,
    net::{TcpListener, UnixListener, UnixStream},
};

/// A longer path is shortened. The kernel takes at most 107 bytes.
const MAX_PATH_BYTES: usize = 100;

/// A path to a socket that is short enough for the kernel. It is valid while this value lives.
pub struct ShortPath {
    pub path: PathBuf,
    /// The socket's directory, if `path` leads through its descriptor.
    _directory: Option<File>,
}

impl ShortPath {
    pub fn new(path: &Path) -> io::Result<Self> {
        if path.as_os_str().len() > MAX_PATH_BYTES
            && let Some(parent) = path.parent()
            && let Some(name) = path.file_name()
        {
            let directory = File::open(parent)?;
            let short_parent = format!("/proc/self/fd/{}", directory.as_raw_fd());
            return Ok(Self {
                path: Path::new(&short_parent).join(name),
                _directory: Some(directory),
            });
        }
        Ok(Self {
            path: path.into(),
            _directory: None,
        })
    }
}

/// Listens at `path`, in place of any socket that a crash left there.
pub fn listen(path: &Path, mode: u32) -> io::Result<UnixListener> {
    let _ = fs::remove_file(path);
    let short = ShortPath::new(path)?;
    let listener = UnixListener::bind(&short.path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(mode))?;
    Ok(listener)
}

pub async fn connect(path: &Path) -> io::Result<UnixStream> {
    let short = ShortPath::new(path)?;
    UnixStream::connect(&short.path).await
}

/// Sends copies of file descriptors, with one byte to carry them.
pub async fn send_descriptors(stream: &UnixStream, descriptors: &[OwnedFd]) -> io::Result<()> {
    let borrowed: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
    let send = || {
        let message = SendAncillaryMessage::ScmRights(&borrowed);
        let mut space = vec![MaybeUninit::uninit(); message.size()];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        ancillary.push(message);
        sendmsg(
            stream,
            &[IoSlice::new(&[0])],
            &mut ancillary,
            SendFlags::NOSIGNAL,
        )?;
        Ok(())
    };
    stream.async_io(Interest::WRITABLE, send).await
}

/// Sets `TCP_NODELAY` on a listener. The connections that it accepts inherit the option.
pub fn set_tcp_nodelay(listener: &TcpListener) -> io::Result<()> {
    Ok(sockopt::set_tcp_nodelay(listener, true)?)
}
