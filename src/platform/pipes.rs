//! Pipes between this process and a program that it starts.

use std::{
    fs::{File, Permissions},
    io,
    os::{fd::OwnedFd, unix::fs::PermissionsExt},
};

use tokio::net::unix::pipe;

/// A pipe to a program: our end, and the program's.
pub fn input_pipe() -> io::Result<(pipe::Sender, OwnedFd)> {
    let (ours, theirs) = pipe::pipe()?;
    Ok((ours, open_to_any_user(theirs.into_blocking_fd()?)?))
}

/// A pipe from a program: our end, and the program's.
pub fn output_pipe() -> io::Result<(pipe::Receiver, OwnedFd)> {
    let (theirs, ours) = pipe::pipe()?;
    Ok((ours, open_to_any_user(theirs.into_blocking_fd()?)?))
}

/// Lets a process of another user open its end of a pipe again, as it does with `/dev/stderr`. Only
/// a process that holds the pipe has a path to it.
fn open_to_any_user(pipe: OwnedFd) -> io::Result<OwnedFd> {
    let file = File::from(pipe);
    file.set_permissions(Permissions::from_mode(0o666))?;
    Ok(file.into())
}
