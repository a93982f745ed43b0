//! Commands about the config.

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {}

pub async fn run(command: Command, _: &super::Global) -> anyhow::Result<ExitCode> {
    match command {}
}
