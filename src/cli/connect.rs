//! `nonnaclaw connect`

use std::{
    io::{
        BufReader, {self},
    },
    net::Shutdown,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use anyhow::{Result, ensure};

use crate::{cli::global::Global, daemon::control::Request, domain::names::Name};

const BUFFER: usize = 256 << 10;

#[derive(clap::Args)]
pub struct Args {
    group: Name,
    /// Serve only this scope, under its tools' own names
    scope: Option<Name>,
}

pub async fn run(Args { group, scope }: Args, global: &Global) -> Result<()> {
    let mut daemon = global.daemon().await?;
    daemon.ask::<()>(&Request::Connect { group, scope }).await?;
    // Threads and plain copies: tokio's stdin and stdout would pass each chunk through a thread of theirs.
    let socket = daemon
        .reader
        .0
        .into_inner()
        .reunite(daemon.writer.0)?
        .into_std()?;
    socket.set_nonblocking(false)?;
    let (mut upward, finished) = (socket.try_clone()?, Arc::new(AtomicBool::new(false)));
    let input_ended = finished.clone();
    thread::spawn(move || {
        input_ended.store(
            io::copy(
                &mut BufReader::with_capacity(BUFFER, io::stdin()),
                &mut upward,
            )
            .is_ok(),
            Ordering::Release,
        );
        // The daemon answers what is still open, and then hangs up.
        upward.shutdown(Shutdown::Write)
    });
    io::copy(
        &mut BufReader::with_capacity(BUFFER, socket),
        &mut io::stdout(),
    )?;
    ensure!(
        finished.load(Ordering::Acquire),
        "the daemon has stopped, or the group has left its config"
    );
    Ok(())
}
