//! `nonnaclaw memory`

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;

use super::{
    global::Global,
    output,
    time::{date_and_time, note_zone},
};
use crate::{
    api::types::{MemoryOwner, RestoreMemory, find_version},
    domain::names::Name,
    store::memory_versions::MemoryVersion,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// This group's memory
    #[arg(short, long, global = true)]
    group: Option<Name>,
    /// The memory that all groups share
    #[arg(long, global = true)]
    shared: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the versions that are kept
    Versions,
    /// Print a version
    Show { version: i64 },
    /// Put a version back. The present text is kept as a version too
    Restore { version: i64 },
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let group = args.group;
    ensure!(
        group.is_some() != args.shared,
        "give either -g GROUP or --shared"
    );
    if let Some(Command::Restore { version }) = args.command {
        let request = RestoreMemory { group, version };
        global.memory(true).await?.restore_memory(&request).await?;
        return output::line(&format!("Version {version} is restored."));
    }
    let client = global.memory(false).await?;
    let memory = client.memory(&MemoryOwner { group }).await?;
    match args.command {
        Some(Command::Versions) if global.json => output::json(&memory.versions),
        Some(Command::Versions) => print_versions(&memory.versions, &global.zone(&client).await?),
        Some(Command::Show { version }) => {
            print_text(&find_version(&memory.versions, version)?.text, global)
        }
        _ => print_text(&memory.text, global),
    }
}

fn print_text(text: &str, global: &Global) -> Result<()> {
    if global.json {
        return output::json(&text);
    }
    if text.trim().is_empty() {
        output::note("It is empty.");
        return Ok(());
    }
    output::line(&Vec::from_iter(text.lines()).join("\n"))
}

fn print_versions(versions: &[MemoryVersion], zone: &TimeZone) -> Result<()> {
    if versions.is_empty() {
        return output::line("No version is kept yet.");
    }
    note_zone(zone);
    let rows = versions.iter().map(|version| {
        [
            version.id.to_string(),
            date_and_time(version.time, zone),
            version.text.lines().count().to_string(),
            version.text.len().to_string(),
        ]
    });
    output::table(["VERSION", "FIRST SEEN", "LINES", "BYTES"], rows)
}
