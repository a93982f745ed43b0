//! `nonnaclaw connect`

use std::{
    io::{self, BufReader},
    net::Shutdown,
    sync::mpsc,
    thread,
};

use anyhow::{Result, ensure};

use super::global::Global;
use crate::{api::types::Connect, domain::names::Name};

const BUFFER_BYTES: usize = 256 << 10;

#[derive(clap::Args)]
pub struct Args {
    group: Name,
    /// Serve only this scope, under its tools' own names
    scope: Option<Name>,
}

/// It copies with plain threads, because tokio's stdin and stdout would pass each chunk through a
/// thread of their own.
pub async fn run(args: Args, global: &Global) -> Result<()> {
    let endpoint = Connect {
        group: args.group,
        scope: args.scope,
    };
    let socket = global
        .daemon()
        .await?
        .connect(&endpoint)
        .await?
        .into_std()?;
    socket.set_nonblocking(false)?;
    let mut to_daemon = socket.try_clone()?;
    let (input_sender, input_outcome) = mpsc::channel();
    thread::spawn(move || {
        let copied = io::copy(
            &mut BufReader::with_capacity(BUFFER_BYTES, io::stdin()),
            &mut to_daemon,
        );
        let _ = input_sender.send(copied);
        // The daemon answers what is still open, and then hangs up.
        to_daemon.shutdown(Shutdown::Write)
    });
    io::copy(
        &mut BufReader::with_capacity(BUFFER_BYTES, socket),
        &mut io::stdout(),
    )?;
    let input_has_ended = matches!(input_outcome.try_recv(), Ok(Ok(_)));
    ensure!(
        input_has_ended,
        "the daemon has stopped, or the group has left its config"
    );
    Ok(())
}
