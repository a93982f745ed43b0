//! Opens the transport to a server: a child process, an HTTP address, or a tunnel into a sandbox.

use std::{collections::BTreeMap, process::Stdio, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{FutureExt, future::BoxFuture};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};
use url::Url;

use super::{
    connection::Connection,
    lines::{self, ServerStream},
    process,
    remote::{self, HttpClient},
    tool_list::ToolList,
};
use crate::{
    config::desired::{Process, Text},
    domain::{log_file::LogFile, tasks::Tasks},
    platform::process::Child,
};

/// How long a server's output is still read after it has exited, so that its last answers arrive.
const READ_TIME_AFTER_EXIT: Duration = Duration::from_millis(100);

/// Asks a sandbox to start a server, and to hand back its stdin and stdout.
pub type Tunnel = mpsc::Sender<oneshot::Sender<ServerStream>>;

/// Moves messages between a connection and its server for as long as it is polled. When the server
/// can no longer be reached, it completes with the reason.
pub type TransportFuture<'a> = BoxFuture<'a, String>;

pub fn spawn_server(process: &Process) -> Result<Child> {
    let mut command = process::command(process)?;
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    Child::spawn(&mut command)
}

/// Connects to a child from [`spawn_server`], and starts a task that copies its stderr to `log`.
pub fn open_stdio<'a>(
    child: &'a mut Child,
    log: &LogFile,
    tasks: &Tasks,
    outgoing: mpsc::Receiver<String>,
    connection: &'a Connection,
) -> Result<TransportFuture<'a>> {
    let stdin = child.process.stdin.take();
    let stdout = child.process.stdout.take();
    let stderr = child.process.stderr.take();
    let (Some(stdin), Some(stdout), Some(stderr)) = (stdin, stdout, stderr) else {
        bail!("it has no pipes")
    };
    tasks.spawn_until_shutdown(log.clone().follow(stderr));
    // The pipes alone do not show that the server has exited, because a process that it started
    // may keep them open.
    let exited = async move {
        let _ = child.process.wait().await;
        sleep(READ_TIME_AFTER_EXIT).await;
    };
    let transport = async move {
        tokio::select! {
            biased;
            reason = lines::run(stdout, stdin, outgoing, connection) => reason,
            () = exited => "it exited".into(),
        }
    };
    Ok(transport.boxed())
}

pub fn open_http<'a>(
    url: &Url,
    headers: &BTreeMap<String, Text>,
    tools: ToolList,
    outgoing: mpsc::Receiver<String>,
    connection: &'a Connection,
) -> Result<TransportFuture<'a>> {
    let client = HttpClient::new(url, headers, tools)?;
    Ok(remote::run(client, outgoing, connection).boxed())
}

pub async fn open_tunnel<'a>(
    tunnel: &Tunnel,
    outgoing: mpsc::Receiver<String>,
    connection: &'a Connection,
) -> Result<TransportFuture<'a>> {
    let (stream_sender, stream) = oneshot::channel();
    if tunnel.send(stream_sender).await.is_err() {
        bail!("its sandbox is gone");
    }
    let stream = stream.await.context("its sandbox did not start it")?;
    let (from_server, to_server) = tokio::io::split(stream);
    Ok(lines::run(from_server, to_server, outgoing, connection).boxed())
}
