//! `nonnaclaw forget`

use std::path::PathBuf;

use anyhow::Result;
use jiff::tz::TimeZone;

use super::{global::Global, output, recall::print_messages, time::start_of};
use crate::{
    api::types::Forget,
    domain::{
        names::Name,
        text::{clip, one_line},
    },
    memory::forget::Report,
    policy::calendar::PastTime,
};

const MAX_TEXT_SHOWN: usize = 300;

#[derive(clap::Args)]
pub struct Args {
    #[arg(short, long)]
    group: Name,
    #[command(flatten)]
    what: What,
    /// Erase it. Without this, the command only shows what it would erase
    #[arg(long)]
    yes: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct What {
    /// All that holds this text, in upper or lower case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    matching: Option<String>,
    /// All from before a day ("2027-03-01") or a time, or that is older than a span ("90d")
    #[arg(long, value_name = "WHEN")]
    before: Option<PastTime>,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let client = global.memory(args.yes).await?;
    let zone = global.zone(&client).await?;
    let before = args.what.before.map(|time| start_of(&time, &zone));
    let request = Forget {
        matching: args.what.matching,
        before: before.transpose()?,
        confirmed: args.yes,
    };
    let report = client.forget(&args.group, &request).await?;
    if global.json {
        return output::json(&report);
    }
    print(report, args.yes, &zone)
}

fn print(mut report: Report, is_erased: bool, zone: &TimeZone) -> Result<()> {
    let mut lines = Vec::new();
    if report.message_count > 0 {
        lines.push(format!("  messages: {}", report.message_count));
    }
    for record in &report.records {
        lines.push(format!("  {}: {}", record.kind, record.count));
    }
    lines.extend(file_lines("the file ", &report.removed_files));
    lines.extend(file_lines("parts of ", &report.changed_files));

    if lines.is_empty() {
        output::line("There is nothing to erase.")?;
    } else if is_erased {
        output::line(&format!("Erased:\n{}", lines.join("\n")))?;
    } else {
        for message in &mut report.messages {
            message.text = clip(&message.text, MAX_TEXT_SHOWN);
        }
        print_messages(&report.messages, zone)?;
        output::line(&format!("This would erase:\n{}", lines.join("\n")))?;
        output::line("Nothing has been erased. Add --yes to erase it for good.")?;
    }
    if report.is_shared {
        output::line(
            "Every group has been shown the shared CLAUDE.md, so run this for each of them.",
        )?;
    }
    if !report.kept_files.is_empty() {
        output::line("These files hold the text too. `forget` leaves them as they are:")?;
        output::line(&file_lines("", &report.kept_files).join("\n"))?;
    }
    Ok(())
}

fn file_lines(prefix: &str, paths: &[PathBuf]) -> Vec<String> {
    let line = |path: &PathBuf| format!("  {prefix}{}", one_line(&path.to_string_lossy()));
    paths.iter().map(line).collect()
}
