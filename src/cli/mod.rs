//! The command line. A command prints; it decides nothing.

mod approve;
mod backup;
mod browser;
mod chat;
mod config;
mod connect;
mod doctor;
mod forget;
mod global;
mod import;
mod log;
mod logging;
mod memory;
mod output;
mod own_daemon;
mod queue;
mod recall;
mod reload;
mod run;
mod skill;
mod status;
mod tasks;
mod time;
mod turns;
mod usage;
mod web;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::global::Global;
pub use self::{
    chat::markdown,
    skill::add::{convert, draft::Addition, names::TakenNames},
};
use crate::{
    agent, channel,
    domain::{names::Name, redact},
    ollama,
    platform::memory::release_memory,
};

/// A personal assistant that lives in your chats.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon. It reloads on a file change, on SIGHUP and on `reload`
    Run(run::Args),
    /// Talk to a group from the terminal
    Chat(chat::Args),
    /// Print a link that signs one browser in to the web page
    Web(web::Args),
    /// Show how the daemon is doing
    Status,
    /// List what waits or was set aside, or retry or drop it
    Queue(queue::Args),
    /// Show the audit trail
    Log(log::Args),
    /// List turns, or show what happened in one
    Turns(turns::Args),
    /// Show the tokens and the cost of model calls
    Usage(usage::Args),
    /// Search all that a group has said and heard
    Recall(recall::Args),
    /// Erase a text, or all before a time, from a group's past
    Forget(forget::Args),
    /// Show a group's CLAUDE.md, or list or restore its earlier versions
    Memory(memory::Args),
    /// List schedules and tasks, or run, pause, resume or cancel one
    Tasks(tasks::Args),
    /// Have the daemon read its config again, and wait for the outcome
    Reload,
    /// Answer a call that waits for approval, or list those that do
    Approve(approve::Args),
    #[command(flatten)]
    Config(config::Command),
    /// Add, list, try and set up skills
    #[command(subcommand)]
    Skill(skill::Command),
    /// Check that this machine can run the config
    Doctor,
    /// Serve a group's scopes as an MCP server on stdio
    Connect(connect::Args),
    /// Remove a group that was registered from a chat. Its data stays
    Unregister { group: Name },
    /// Copy the state to a new directory, which a daemon can start from
    Backup { directory: PathBuf },
    /// Move over from the TypeScript NonnaClaw: print a config, and bring tasks, state and files
    Import(import::command::Args),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Serve Ollama's models as MCP tools on stdio
    OllamaMcp,
    /// The process inside a sandbox
    #[command(hide = true)]
    Agent,
    /// The first process in a skill's container
    #[command(hide = true)]
    SkillInit,
    /// The process that runs a channel's filters
    #[command(hide = true)]
    Jq,
    /// The process that decodes an image or a PDF inside a sandbox
    #[command(hide = true)]
    Decode { request: String },
}

pub fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    // One thread is enough. The work is nearly all waiting, and handing it between threads would
    // cost more than it gains.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(perform(command, &global));
        // An ordinary shutdown would wait for ever for a pending read of stdin.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(code) => code,
        Err(error) => {
            output::note(&redact::text(&format!("error: {error:#}")));
            ExitCode::FAILURE
        }
    }
}

async fn perform(command: Command, global: &Global) -> Result<ExitCode> {
    match command {
        Command::Config(command) => return config::run(command, global).await,
        Command::Skill(command) => return skill::run(command, global).await,
        Command::Doctor => return doctor::run(global).await,
        Command::Run(args) => run::run(args, global).await?,
        Command::Chat(args) => chat::run(args, global).await?,
        Command::Web(args) => web::run(args, global).await?,
        Command::Status => status::run(global).await?,
        Command::Queue(args) => queue::run(args, global).await?,
        Command::Log(args) => log::run(args, global).await?,
        Command::Turns(args) => turns::run(args, global).await?,
        Command::Usage(args) => usage::run(args, global).await?,
        Command::Recall(args) => recall::run(args, global).await?,
        Command::Forget(args) => forget::run(args, global).await?,
        Command::Memory(args) => memory::run(args, global).await?,
        Command::Tasks(args) => tasks::run(args, global).await?,
        Command::Reload => reload::run(global).await?,
        Command::Approve(args) => approve::run(args, global).await?,
        Command::Connect(args) => connect::run(args, global).await?,
        Command::Unregister { group } => global.daemon().await?.unregister(group).await?,
        Command::Backup { directory } => backup::run(&directory, global)?,
        Command::Import(args) => import::command::run(args, global).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "nonnaclaw", &mut script);
            output::line(String::from_utf8_lossy(&script).trim_end())?;
        }
        Command::OllamaMcp => ollama::run().await?,
        Command::Agent => agent::run(release_memory).await?,
        Command::SkillInit => agent::skill::run(release_memory).await?,
        Command::Jq => channel::worker::run()?,
        Command::Decode { request } => agent::decoder::run(&request)?,
    }
    Ok(ExitCode::SUCCESS)
}
