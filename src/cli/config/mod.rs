//! Commands about the config.

mod check;
mod explain;
mod init;
mod plan;
mod show;

use std::{
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use super::Global;
use crate::config::{self, Loaded, Source, desired::Desired};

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
        Command::Config(Inner::Show) => show::run(global)?,
        Command::Schema => format!("{:#}", config::schema::generate()),
    };
    print(&text).map(|()| ExitCode::SUCCESS)
}

/// `file`, else the config that the command line names. No secret is read.
fn source(global: &Global, file: Option<&Path>) -> Source {
    Source { file: config::locate(file.or(global.config.as_deref())), set: global.set.clone(), secrets: false }
}

/// Takes the result out of a valid config, which stays to say where things are written.
fn valid(loaded: &mut Loaded) -> anyhow::Result<Desired> {
    loaded.desired.take().ok_or_else(|| loaded.diagnostics.refusal())
}

/// A reader such as `head` may leave early.
fn print(text: &str) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
