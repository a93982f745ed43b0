//! Commands about the config.

mod check;
mod explain;
mod init;
mod lock;
mod plan;
mod running;
mod show;

use std::{path::Path, process::ExitCode};

use super::output;
use crate::{
    cli::global::Global,
    config::{
        Loaded, Source,
        desired::Desired,
        {self},
    },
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
    /// Record each granted tool, so that one that changes is withheld
    Lock,
    /// Look at the merged config
    #[command(subcommand)]
    Config(Inner),
    /// Print the config's JSON schema
    Schema,
}

#[derive(clap::Subcommand)]
pub enum Inner {
    /// Print the config with every layer merged, and where each value comes from
    Show,
}

pub async fn run(command: Command, global: &Global) -> anyhow::Result<ExitCode> {
    let text = match command {
        Command::Check(args) => return check::run(args, global).await,
        Command::Init(args) => init::run(args, global)?,
        Command::Plan(args) => plan::run(args, global).await?,
        Command::Explain(args) => explain::run(args, global)?,
        Command::Lock => lock::run(global).await?,
        Command::Config(Inner::Show) => show::run(global)?,
        Command::Schema => format!("{:#}", config::schema::generate()),
    };
    output::write(text.trim_end()).map(|()| ExitCode::SUCCESS)
}

/// `file`, else the config that the command line names. No secret is read.
fn source(global: &Global, file: Option<&Path>) -> Source {
    Source {
        file: config::locate(file.or(global.config.as_deref())),
        ..global.source(false)
    }
}

/// Takes the result out of a valid config, which stays to say where things are written.
fn valid(loaded: &mut Loaded) -> anyhow::Result<Desired> {
    loaded
        .desired
        .take()
        .ok_or_else(|| loaded.diagnostics.refusal())
}
