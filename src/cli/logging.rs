//! The daemon's own log, on stderr.

use std::io::IsTerminal;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    fmt::{self, FmtContext, FormatEvent, FormatFields, format::Writer},
    layer::SubscriberExt,
    registry::LookupSpan,
    util::SubscriberInitExt,
};

use crate::platform::systemd::stderr_is_journal;

/// Only our own events are logged: those of a library may hold a whole message, or a header.
pub fn start(level: Level, json: bool) {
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

/// The format for systemd's journal, which adds the time itself, and reads a priority from the
/// start of each line.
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
