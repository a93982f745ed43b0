//! `nonnaclaw connect`

use anyhow::{Result, ensure};
use tokio::io::{self, AsyncWriteExt};

use super::Global;
use crate::{daemon::control::Request, rules::names::Name};

#[derive(clap::Args)]
pub struct Args {
    group: Name,
    /// Serve only this scope, under its tools' own names
    scope: Option<Name>,
}

pub async fn run(Args { group, scope }: Args, global: &Global) -> Result<()> {
    let mut daemon = global.daemon().await?;
    daemon.ask::<()>(&Request::Connect { group, scope }).await?;
    let (mut from_daemon, mut to_daemon) = (daemon.reader.0.into_inner(), daemon.writer.0);
    let mut finished = false;
    let up = async {
        io::copy(&mut io::stdin(), &mut to_daemon).await?;
        finished = true;
        // The daemon answers what is still open, and then hangs up.
        to_daemon.shutdown().await?;
        std::future::pending::<io::Result<u64>>().await
    };
    let mut stdout = io::stdout();
    tokio::select! {
        ended = up => ended?,
        ended = io::copy(&mut from_daemon, &mut stdout) => ended?,
    };
    ensure!(finished, "the daemon has stopped, or the group has left its config");
    Ok(())
}
