//! Opens the transport to a server: a child process or an HTTP address.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use futures::{FutureExt, future::BoxFuture};
use tokio::{sync::mpsc, time::sleep};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{
    connection::Connection,
    lines,
    oauth::Authorizer,
    process::{Running, input_pipe, output_pipe},
    remote::{self, HttpClient},
    supervision::Supervision,
    tool_list::ToolList,
};
use crate::{
    config::desired::{Process, Text},
    domain::log_file::LogFile,
};

/// How long a server's output is still read after it has exited, so that its last answers arrive.
pub const READ_TIME_AFTER_EXIT: Duration = Duration::from_millis(100);

/// Moves messages between a connection and its server for as long as it is polled. When the server
/// can no longer be reached, it completes with the reason.
pub type TransportFuture<'a> = BoxFuture<'a, String>;

pub struct StartedServer {
    pub process: Running,
    /// Cancelled when all of its stderr is in the log.
    pub logged: CancellationToken,
}

/// Starts a server, and a task that copies its stderr to `log`. The server is left in `child`,
/// and its process id is returned.
pub async fn open_stdio<'a>(
    process: &Process,
    child: &'a mut Option<StartedServer>,
    supervision: &Supervision,
    log: &LogFile,
    outgoing: mpsc::Receiver<String>,
    connection: &'a Connection,
) -> Result<(TransportFuture<'a>, Option<u32>)> {
    let (stdin, its_stdin) = input_pipe()?;
    let (stdout, its_stdout) = output_pipe()?;
    let (stderr, its_stderr) = output_pipe()?;
    let stdio = [its_stdin, its_stdout, its_stderr];
    let loopback_hints = supervision.loopback_hints(process);
    let process = Running::start(process, stdio, &supervision.sandboxes).await?;
    process.watch_errors_in(log, loopback_hints);
    let pid = process.pid();
    let logged = CancellationToken::new();
    let guard = logged.clone().drop_guard();
    let following = log.clone().follow(stderr).map(|()| drop(guard));
    supervision.tasks.spawn_until_shutdown(following);
    let child = &mut child.insert(StartedServer { process, logged }).process;
    // The pipes alone do not show that the server has exited, because a process that it started
    // may keep them open.
    let exited = async move {
        let _ = child.wait().await;
        sleep(READ_TIME_AFTER_EXIT).await;
    };
    let transport = async move {
        tokio::select! {
            biased;
            reason = lines::run(stdout, stdin, outgoing, connection) => reason,
            () = exited => "it exited".into(),
        }
    };
    Ok((transport.boxed(), pid))
}

pub fn open_http<'a>(
    url: &Url,
    headers: &BTreeMap<String, Text>,
    authorizer: Option<Arc<Authorizer>>,
    tools: ToolList,
    outgoing: mpsc::Receiver<String>,
    connection: &'a Connection,
) -> Result<TransportFuture<'a>> {
    let client = HttpClient::new(url, headers, authorizer, tools)?;
    Ok(remote::run(client, outgoing, connection).boxed())
}
