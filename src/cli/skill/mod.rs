//! `nonnaclaw skill`.

pub mod add;
mod call;
mod list;
mod login;
mod logs;
mod lookup;
mod server;
mod setup;
mod trial;

use std::process::ExitCode;

use anyhow::Result;

use crate::{cli::global::Global, domain::names::Name};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the config for a package, a README's JSON, a preset or a repository. Nothing is run
    Add(add::Args),
    /// List the config's skills and the presets
    List,
    /// Show a server's tools, and a raw poll beside the mapped messages. Only --send sends
    Try(trial::Args),
    /// Call one tool as the operator, and print its result
    Call(call::Args),
    /// Run a skill's log-in step in this terminal
    Setup {
        /// A skill of the config
        name: Name,
    },
    /// Log in to a remote server with OAuth
    Login(login::Args),
    /// Remove a remote server's login, and revoke it
    Logout(login::Target),
    /// Print what a skill's server and services have logged
    Logs(logs::Args),
}

pub async fn run(command: Command, global: &Global) -> Result<ExitCode> {
    match command {
        Command::Try(args) => return trial::run(args, global).await,
        Command::Call(args) => return call::run(args, global).await,
        Command::Add(args) => add::run(args, global).await?,
        Command::List => list::run(global)?,
        Command::Setup { name } => setup::run(&name, global).await?,
        Command::Login(args) => login::log_in(args, global).await?,
        Command::Logout(target) => login::log_out(target, global).await?,
        Command::Logs(args) => logs::run(args, global).await?,
    }
    Ok(ExitCode::SUCCESS)
}
