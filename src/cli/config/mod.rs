//! Commands about the config.

mod check;
mod explain;
mod graph;
mod init;
mod loading;
mod lock;
mod plan;
mod running;
mod show;

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    cli::{global::Global, output},
    config::schema,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a starter config
    Init(init::Args),
    /// Report every problem in the config
    Check(check::Args),
    /// Say what a config would change, and who would gain or lose what
    Plan(plan::Args),
    /// List all that a group can see and do, with the line that grants it
    Explain(explain::Args),
    /// Record each granted tool, so that one that changes is withheld, and each package's dependencies
    Lock,
    /// Look at the merged config
    #[command(subcommand)]
    Config(ConfigSubcommand),
    /// Print the config's JSON schema
    Schema,
}

#[derive(clap::Subcommand)]
pub enum ConfigSubcommand {
    /// Print the config with every layer merged, and where each value comes from
    Show,
}

pub async fn run(command: Command, global: &Global) -> Result<ExitCode> {
    let text = match command {
        Command::Check(args) => return check::run(args, global).await,
        Command::Init(args) => init::run(args, global).await?,
        Command::Plan(args) => plan::run(args, global).await?,
        Command::Explain(args) => explain::run(args, global)?,
        Command::Lock => lock::run(global).await?,
        Command::Config(ConfigSubcommand::Show) => show::run(global)?,
        Command::Schema => format!("{:#}", schema::generate()),
    };
    output::raw_line(text.trim_end())?;
    Ok(ExitCode::SUCCESS)
}
