//! `nonnaclaw log`

use anyhow::{Result, anyhow, ensure};
use jiff::tz::TimeZone;

use super::output;
use crate::{
    cli::global::Global,
    daemon::control::Request,
    domain::{
        audit::AuditEntry as Entry,
        text::one_line,
        time::{millis, now},
    },
    policy::calendar::{parse_span, parse_time},
    store::{Store, audit::AuditFilter as Filter},
};

const KINDS: [&str; 13] = [
    "message", "turn", "sent", "tool", "refusal", "approval", "web", "tokens", "schedule",
    "command", "reload", "daemon", "error",
];

#[derive(clap::Args)]
pub struct Args {
    /// Go on printing entries as they are written
    #[arg(short, long)]
    follow: bool,
    /// Only this group's entries
    #[arg(short, long)]
    group: Option<String>,
    /// Only entries of this kind
    #[arg(short, long, value_parser = KINDS)]
    kind: Option<String>,
    /// Only entries since a time ("2027-03-01T15:30") or of the last while ("2h")
    #[arg(long, value_name = "WHEN", value_parser = since)]
    since: Option<i64>,
    /// How many of the newest entries to print
    #[arg(short = 'n', long, default_value_t = 1000)]
    lines: u32,
    /// Print the tokens used by group and day instead
    #[arg(long, conflicts_with_all = ["follow", "kind", "since"])]
    usage: bool,
}

fn since(text: &str) -> Result<i64, String> {
    let ago = parse_span(text).map(|span| now().saturating_sub(millis(span)));
    ago.or_else(|_| parse_time(text, &TimeZone::system()).map(|time| time.as_millisecond()))
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let filter = Filter {
        group: args.group.clone(),
        kind: args.kind.and_then(|kind| kind.parse().ok()),
        since: args.since.map(crate::domain::time::timestamp),
        after: None,
        limit: Some(args.lines),
    };
    let daemon = if args.follow {
        Some(global.daemon().await?)
    } else {
        global.find_daemon().await?
    };
    let stored = || {
        let database = global.state_dir().database();
        ensure!(
            database.exists(),
            "no daemon has run on {} yet",
            global.state_dir().path().display()
        );
        Store::open(&database, crate::domain::clock::Clock::System)
    };
    if args.usage {
        let mut usage: Vec<crate::store::usage::Usage> = match daemon {
            Some(mut daemon) => serde_json::from_value(
                daemon.ask::<serde_json::Value>(&Request::Status).await?["usage"].take(),
            )?,
            None => stored()?.run(|db| db.usage()).await?,
        };
        usage.retain(|usage| {
            args.group
                .as_ref()
                .is_none_or(|group| *group == usage.group)
        });
        let rows = usage.iter().map(|u| {
            [
                u.day.clone(),
                u.group.clone(),
                u.calls.to_string(),
                u.input.to_string(),
                u.output.to_string(),
            ]
        });
        return if global.json {
            output::json(&usage)
        } else {
            output::table(["DAY", "GROUP", "CALLS", "TOKENS IN", "TOKENS OUT"], rows)
        };
    }
    let Some(mut daemon) = daemon else {
        return print(
            &stored()?.run(move |db| db.audit_trail(&filter)).await?,
            global.json,
        );
    };
    let mut entries: Vec<Entry> = daemon
        .ask(&Request::Log {
            filter,
            follow: args.follow,
        })
        .await?;
    loop {
        print(&entries, global.json)?;
        if !args.follow || output::is_closed() {
            return Ok(());
        }
        entries = daemon
            .reader
            .next::<Result<_, String>>()
            .await?
            .map_err(|why| anyhow!(why))?;
    }
}

/// One line an entry, in JSON too.
fn print(entries: &[Entry], json: bool) -> Result<()> {
    let zone = TimeZone::system();
    let line = |entry: &Entry| {
        let Entry {
            time,
            group,
            kind,
            subject,
            detail,
            ..
        } = entry;
        let (time, group) = (
            zone.to_datetime(*time).strftime("%Y-%m-%d %H:%M:%S"),
            if group.is_empty() { "-" } else { group },
        );
        if json {
            serde_json::to_string(entry)
        } else {
            Ok(one_line(
                format!("{time}  {group:<10} {kind:<8} {subject}  {detail}").trim_end(),
            ))
        }
    };
    entries.chunks(1000).try_for_each(|batch| {
        output::write(
            &batch
                .iter()
                .map(line)
                .collect::<Result<Vec<_>, _>>()?
                .join("\n"),
        )
    })
}
