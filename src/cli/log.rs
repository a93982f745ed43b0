//! `nonnaclaw log`

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::tz::TimeZone;
use strum::VariantNames;

use super::{
    global::Global,
    output,
    time::{date_and_time, note_zone, start_of},
};
use crate::{
    domain::{
        audit::{AuditEntry, AuditKind},
        text::one_line,
    },
    policy::calendar::PastTime,
    store::audit::AuditFilter,
};

const ENTRIES_PER_WRITE: usize = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// Go on printing entries as they are written
    #[arg(short, long)]
    follow: bool,
    /// Only this group's entries
    #[arg(short, long)]
    group: Option<String>,
    /// Only entries of this kind
    #[arg(short, long, value_parser = kind_parser())]
    kind: Option<AuditKind>,
    /// Only entries since a time ("2027-03-01T15:30") or of the last while ("2h")
    #[arg(long, value_name = "WHEN")]
    since: Option<PastTime>,
    /// How many of the newest entries to print
    #[arg(short = 'n', long, default_value_t = 1000)]
    lines: u32,
    /// Print the tokens used by group and day instead
    #[arg(long, conflicts_with_all = ["follow", "kind", "since"])]
    usage: bool,
}

fn kind_parser() -> impl TypedValueParser<Value = AuditKind> {
    PossibleValuesParser::new(AuditKind::VARIANTS).try_map(|kind| kind.parse::<AuditKind>())
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    if args.usage {
        return print_usage(args.group.as_deref(), global).await;
    }
    let client = if args.follow {
        global.daemon().await?
    } else {
        global.history().await?
    };
    let zone = global.zone(&client).await?;
    let filter = AuditFilter {
        group: args.group,
        kind: args.kind,
        since: args
            .since
            .map(|since| start_of(&since, &zone))
            .transpose()?,
        after: None,
        limit: Some(args.lines),
    };
    if !global.json {
        note_zone(&zone);
    }
    if !args.follow {
        return print(&client.log(&filter).await?, &zone, global);
    }
    let mut batches = client.follow_log(&filter).await?;
    while !output::is_stdout_closed() {
        print(&batches.next().await?, &zone, global)?;
    }
    Ok(())
}

/// Prints one line for each entry, in JSON too.
fn print(entries: &[AuditEntry], zone: &TimeZone, global: &Global) -> Result<()> {
    for batch in entries.chunks(ENTRIES_PER_WRITE) {
        let mut lines = Vec::with_capacity(batch.len());
        for entry in batch {
            lines.push(if global.json {
                serde_json::to_string(entry)?
            } else {
                line_for(entry, zone)
            });
        }
        output::raw_line(&lines.join("\n"))?;
    }
    Ok(())
}

fn line_for(entry: &AuditEntry, zone: &TimeZone) -> String {
    let AuditEntry {
        kind,
        subject,
        detail,
        ..
    } = entry;
    let time = date_and_time(entry.time, zone);
    let group = if entry.group.is_empty() {
        "-"
    } else {
        &entry.group
    };
    one_line(format!("{time}  {group:<10} {kind:<8} {subject}  {detail}").trim_end())
}

async fn print_usage(group: Option<&str>, global: &Global) -> Result<()> {
    let mut days = global.history().await?.usage().await?;
    days.retain(|usage| group.is_none_or(|group| group == &*usage.group));
    if global.json {
        return output::json(&days);
    }
    let rows = days.iter().map(|usage| {
        [
            usage.day.to_string(),
            usage.group.to_string(),
            usage.calls.to_string(),
            usage.input.to_string(),
            usage.output.to_string(),
        ]
    });
    output::table(["DAY", "GROUP", "CALLS", "TOKENS IN", "TOKENS OUT"], rows)
}
