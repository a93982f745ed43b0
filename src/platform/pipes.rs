//! Pipes between this process and a program that it starts.

use std::{io, os::fd::OwnedFd};

use tokio::net::unix::pipe;

use super::process::open_to_any_user;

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
