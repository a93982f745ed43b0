//! `nonnaclaw import`

use std::path::PathBuf;

use anyhow::{Result, ensure};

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
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let report = crate::cli::import::run(&args.directory, &global.state_dir(), &args.admin).await?;
    if global.json {
        output::json(&report)?;
    } else {
        let (tasks, state, files, to) = (
            report.tasks,
            report.state,
            report.files,
            one_line(&report.state_dir),
        );
        output::note(&format!(
            "Brought into {to}: tasks {tasks}, saved values {state}, files {files}."
        ));
        let lists = [
            ("Not carried over", &report.left_behind),
            ("To review", &report.review),
            ("Memory and prompts to edit", &report.outdated),
            ("Errors in the config", &report.errors),
        ];
        for (title, notes) in lists.into_iter().filter(|(_, notes)| !notes.0.is_empty()) {
            output::note(&format!("\n{title}:\n  {}", notes.0.join("\n  ")));
        }
        output::write(report.config.trim_end())?;
    }
    ensure!(
        report.errors.0.is_empty(),
        "the data was imported, but the config needs an edit before it is valid"
    );
    Ok(())
}
