//! The first process of a skill's container. It starts the programs that the host asks for.

use std::{
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    path::Path,
    process::Command,
};

use anyhow::{Context, Result};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Interest},
    net::UnixStream,
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use super::{
    activity::wait_for_end_of_activity,
    egress, gateway,
    process::{self, Child},
    serve::report,
};
use crate::wire::{
    launch::{DESCRIPTORS, Launch, LaunchEvent, STOP_GRACE_PERIOD},
    paths,
};

/// Serves the host until it closes the control socket, which it also does by dying. The container,
/// with every process in it, ends when this returns.
///
/// `release_memory` is called after each program has started, and when new connections have stopped
/// coming, since this process then mostly waits.
pub async fn run(release_memory: fn()) -> Result<()> {
    tokio::spawn(process::reap_children(signal(SignalKind::child())?));
    tokio::spawn(async move {
        loop {
            wait_for_end_of_activity().await;
            release_memory();
        }
    });
    gateway::open_loopback_port().await?;
    egress::start().await?;
    let socket = Path::new(paths::RUN).join(paths::CONTROL_SOCKET);
    let control = UnixStream::connect(&socket)
        .await
        .with_context(|| format!("cannot reach {}", socket.display()))?;
    loop {
        let received = control.async_io(Interest::READABLE, || receive_descriptors(&control));
        let Ok([socket, stdin, stdout, stderr]) = <[_; DESCRIPTORS]>::try_from(received.await?)
        else {
            return Ok(());
        };
        tokio::spawn(run_program(socket, [stdin, stdout, stderr], release_memory));
    }
}

/// There are none once the host has closed the socket.
fn receive_descriptors(control: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    let mut data = [IoSliceMut::new(&mut byte)];
    recvmsg(control, &mut data, &mut ancillary, RecvFlags::CMSG_CLOEXEC)?;
    match ancillary.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => Ok(descriptors.collect()),
        _ => Ok(Vec::new()),
    }
}

async fn run_program(socket: OwnedFd, stdio: [OwnedFd; 3], release_memory: fn()) -> Result<()> {
    let mut socket = UnixStream::from_std(socket.into())?;
    let (from_host, mut to_host) = socket.split();
    let mut lines = BufReader::new(from_host).lines();
    let line = lines.next_line().await?.context("the host gave up")?;
    let mut child = match spawn(&serde_json::from_str(&line)?, stdio) {
        Ok(child) => child,
        Err(error) => {
            let reason = error.to_string();
            return report(&mut to_host, LaunchEvent::NotStarted { reason }).await;
        }
    };
    report(&mut to_host, LaunchEvent::Started { pid: child.pid() }).await?;
    release_memory();
    tokio::select! {
        _ = child.wait() => {}
        _ = lines.next_line() => {
            child.terminate();
            let _ = timeout(STOP_GRACE_PERIOD, child.wait()).await;
        }
    }
    child.kill();
    let status = child.wait().await.into_raw();
    report(&mut to_host, LaunchEvent::Exited { status }).await
}

fn spawn(launch: &Launch, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Child> {
    let mut command = Command::new(&launch.command);
    command
        .args(&launch.args)
        .envs(&launch.env)
        .current_dir(&launch.cwd)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr);
    Child::spawn(&mut command)
}
