//! `nonnaclaw import`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{importer::import, report::Report};
use crate::{
    cli::{global::Global, output},
    domain::{names::ChatId, text::one_line},
};

#[derive(clap::Args)]
pub struct Args {
    /// The original's checkout, which holds store/ and groups/. Nothing in it is changed
    directory: PathBuf,
    /// Make `main` an admin group that hears only this sender; may be repeated
    #[arg(long, value_name = "SKILL:ID")]
    admin: Vec<ChatId>,
    /// Also bring back what an earlier import brought, and was cancelled or deleted since
    #[arg(long)]
    restore_deleted: bool,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let report = import(
        &args.directory,
        &global.state_dir(),
        &args.admin,
        args.restore_deleted,
    )
    .await?;
    if global.json {
        output::json(&report)?;
    } else {
        print_report(&report)?;
    }
    ensure!(
        report.errors.is_empty(),
        "the data was imported, but the config needs an edit before it is valid"
    );
    Ok(())
}

/// Prints the config to stdout, and everything else to stderr.
fn print_report(report: &Report) -> Result<()> {
    output::note(&format!(
        "Brought into {}: tasks {}, saved values {}, files {}.",
        one_line(&report.state_dir),
        report.tasks,
        report.state,
        report.files
    ));
    let sections = [
        ("Not carried over", &report.left_behind),
        ("To review", &report.review),
        ("Memory and prompts to edit", &report.outdated),
        ("Errors in the config", &report.errors),
    ];
    for (title, notes) in sections {
        if !notes.is_empty() {
            output::note(&format!("\n{title}:\n  {}", notes.lines().join("\n  ")));
        }
    }
    output::raw_line(report.config.trim_end())
}
