//! `nonnaclaw run`

use anyhow::{Result, ensure};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;

use super::{global::Global, logging};
use crate::daemon::{Daemon, Purpose};

#[derive(clap::Args)]
pub struct Args {
    /// The least severe level to log: error, warn, info, debug or trace
    #[arg(
        long,
        env = "NONNACLAW_LOG",
        default_value = "info",
        value_name = "LEVEL"
    )]
    log_level: Level,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    logging::start(args.log_level, global.json);
    let mut hangup = signal(SignalKind::hangup())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let daemon = Daemon::start(global.source_with_secrets()).await?;
    let reloader = daemon.reloader();
    let stop = CancellationToken::new();
    let mut running = std::pin::pin!(daemon.run(Purpose::Service, stop.clone()));
    loop {
        tokio::select! {
            outcome = &mut running => return outcome,
            _ = hangup.recv() => reloader.reload_soon(),
            _ = terminate.recv() => stop.cancel(),
            _ = interrupt.recv() => {
                ensure!(!stop.is_cancelled(), "interrupted again, so work in progress was cut off");
                stop.cancel();
            }
        }
    }
}
