//! Lets a command run a daemon for as long as it needs one.

use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::global::Global;
use crate::{
    api::client::Client,
    daemon::{Daemon, Purpose},
    domain::state_dir::AlreadyClaimed,
};

/// Another command may be starting a daemon just now. That one gets this many pauses to open its
/// socket.
const MAX_START_PAUSES: u32 = 50;
const START_PAUSE: Duration = Duration::from_millis(50);

/// Gives `work` a client of the daemon that runs. If there is none, this process starts one.
pub async fn with_daemon(
    global: &Global,
    work: impl AsyncFnOnce(Client) -> Result<()>,
) -> Result<()> {
    let mut pauses = 0;
    loop {
        if let Some(client) = global.find_daemon().await? {
            return work(client).await;
        }
        match Daemon::start(global.source_with_secrets()).await {
            Ok(daemon) => return with_own_daemon(daemon, global, work).await,
            Err(error) if error.is::<AlreadyClaimed>() && pauses < MAX_START_PAUSES => pauses += 1,
            Err(error) => return Err(error),
        }
        tokio::time::sleep(START_PAUSE).await;
    }
}

/// The daemon ends when the work, and all chats that have joined it, have ended.
async fn with_own_daemon(
    daemon: Daemon,
    global: &Global,
    work: impl AsyncFnOnce(Client) -> Result<()>,
) -> Result<()> {
    let stop = CancellationToken::new();
    let terminals = daemon.terminals();
    let working = async {
        let _stop_at_the_end = stop.drop_guard_ref();
        let outcome = work(global.daemon().await?).await;
        terminals.close();
        tokio::select! {
            () = terminals.wait() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        outcome
    };
    let running = daemon.run(Purpose::OneCommand, stop.clone());
    let (daemon_outcome, work_outcome) = tokio::join!(running, working);
    work_outcome.and(daemon_outcome)
}
