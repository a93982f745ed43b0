//! `nonnaclaw run`

use std::{io::IsTerminal, os::fd::AsFd};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    fmt::{
        FmtContext, FormatEvent, FormatFields,
        format::Writer,
        {self},
    },
    layer::SubscriberExt,
    registry::LookupSpan,
    util::SubscriberInitExt,
};

use crate::{cli::global::Global, daemon::Daemon};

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
    start_logging(args.log_level, global.json);
    let (mut hangup, mut terminate, mut interrupt) = (
        signal(SignalKind::hangup())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let daemon = Daemon::start(global.source(true)).await?;
    let (reload, stop) = (daemon.reloader(), CancellationToken::new());
    let mut running = std::pin::pin!(daemon.run(stop.clone()));
    loop {
        tokio::select! {
            outcome = &mut running => return outcome,
            _ = hangup.recv() => reload(),
            _ = terminate.recv() => stop.cancel(),
            _ = interrupt.recv() => {
                anyhow::ensure!(!stop.is_cancelled(), "interrupted again, so nothing was drained");
                stop.cancel();
            }
        }
    }
}

/// Only our own events are logged: a library's may hold a whole message, or a header.
fn start_logging(level: Level, json: bool) {
    let text = || {
        fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false)
    };
    let layer = match (json, stderr_is_journal()) {
        (true, _) => text().json().flatten_event(true).boxed(),
        (false, true) => text().with_ansi(false).event_format(Journal).boxed(),
        (false, false) => text().with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    tracing_subscriber::registry()
        .with(layer.with_filter(Targets::new().with_target("nonnaclaw", level)))
        .init();
}

/// The journal has its own clock, and reads a line's priority from its start.
struct Journal;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static>
    FormatEvent<S, N> for Journal
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        let priority = match *event.metadata().level() {
            Level::ERROR => 3,
            Level::WARN => 4,
            Level::INFO => 6,
            _ => 7,
        };
        write!(line, "<{priority}>")?;
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}

fn stderr_is_journal() -> bool {
    let stream = rustix::fs::fstat(std::io::stderr().as_fd())
        .map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}
