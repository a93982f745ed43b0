//! The command line. A command prints; it decides nothing.

mod config;
mod skill;

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, Parser, Subcommand};

/// A personal assistant that lives in your chats.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct Global {
    /// The config file [default: ./config.toml, then the XDG config directory]
    #[arg(short, long, global = true, env = "NONNACLAW_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Set a config key, over every other layer
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Print data as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Config(config::Command),
    /// Add, list, try and set up skills
    #[command(subcommand)]
    Skill(skill::Command),
    /// Serve Ollama's models as MCP tools on stdio
    OllamaMcp,
    /// The process inside a sandbox
    #[command(hide = true)]
    Agent,
}

pub fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        runtime.block_on(async {
            match command {
                Command::Config(command) => config::run(command, &global).await,
                Command::Skill(command) => skill::run(command, &global).await,
                Command::OllamaMcp => crate::ollama::run().await.map(|()| ExitCode::SUCCESS),
                Command::Agent => crate::agent::run().await.map(|()| ExitCode::SUCCESS),
            }
        })
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
