//! The transport to a server that runs in a group's sandbox.

use std::{future::pending, os::unix::process::ExitStatusExt, process::ExitStatus, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{FutureExt, StreamExt};
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};
use tokio_util::codec::{FramedRead, LinesCodec};

use super::{
    connection::Connection,
    lines,
    supervision::Supervision,
    transport::{READ_TIME_AFTER_EXIT, TransportFuture},
};
use crate::{
    domain::{log_file::LogFile, text::one_line},
    sandbox::{links::LinkStream, running::ServerLinks},
    wire::launch::LaunchEvent,
};

const MAX_EVENT_BYTES: usize = 1024;
const START_TIMEOUT: Duration = Duration::from_secs(30);

/// What to do about a program that a group's sandbox lacks.
pub const MISSING_PROGRAM_FIX: &str = "install it under `sandbox.system_paths` or in the group's \
    `image`, set `command` to its path in the sandbox, or write place = \"container\"";

/// Asks a sandbox to start a server, and to hand back its links.
pub type Tunnel = mpsc::Sender<oneshot::Sender<ServerLinks>>;

type Events = FramedRead<LinkStream, LinesCodec>;

/// Has the server `command` started, and starts a task that copies its stderr to `log`.
pub async fn open<'a>(
    tunnel: &Tunnel,
    command: &str,
    supervision: &Supervision,
    log: &LogFile,
    outgoing: mpsc::Receiver<String>,
    connection: &'a Connection,
) -> Result<TransportFuture<'a>> {
    let (sender, links) = oneshot::channel();
    if tunnel.send(sender).await.is_err() {
        bail!("its sandbox is gone");
    }
    let links = links.await.context("its sandbox did not start it")?;
    let codec = LinesCodec::new_with_max_length(MAX_EVENT_BYTES);
    let mut events = FramedRead::new(links.events, codec);
    match timeout(START_TIMEOUT, next_event(&mut events)).await {
        Ok(Some(LaunchEvent::Started { .. })) => {}
        Ok(Some(LaunchEvent::NotStarted { reason })) => bail!(
            "cannot run `{command}` in the group's sandbox: {}; {MISSING_PROGRAM_FIX}",
            one_line(&reason)
        ),
        _ => bail!("its sandbox did not start it"),
    }
    supervision
        .tasks
        .spawn_until_shutdown(log.clone().follow(links.stderr));
    let (from_server, to_server) = tokio::io::split(links.stdio);
    let transport = async move {
        tokio::select! {
            reason = lines::run(from_server, to_server, outgoing, connection) => reason,
            status = exit(&mut events) => format!("it exited ({status})"),
        }
    };
    Ok(transport.boxed())
}

/// Never completes if the sandbox reports no exit.
async fn exit(events: &mut Events) -> ExitStatus {
    let Some(LaunchEvent::Exited { status }) = next_event(events).await else {
        return pending().await;
    };
    sleep(READ_TIME_AFTER_EXIT).await;
    ExitStatus::from_raw(status)
}

async fn next_event(events: &mut Events) -> Option<LaunchEvent> {
    serde_json::from_str(&events.next().await?.ok()?).ok()
}
