//! Runs a skill's MCP server in the sandbox, for a bridge on the host.

use std::process::{Command, Stdio};

use anyhow::Context;

use super::{gateway::Gateway, process::Child};
use crate::wire::Server;

pub async fn run(gateway: Gateway, server: Server) {
    if let Err(error) = relay(&gateway, &server).await {
        eprintln!("{}: {error:#}", server.command);
    }
}

async fn relay(gateway: &Gateway, server: &Server) -> anyhow::Result<()> {
    // The link comes first, so that the host sees it close if the server cannot start.
    let (mut from_host, mut to_host) = tokio::io::split(gateway.link(&server.link).await?);
    let mut command = Command::new(&server.command);
    command
        .args(&server.args)
        .envs(&server.env)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = Child::spawn(&mut command).context("cannot start")?;
    let (mut stdin, mut stdout) = child
        .stdin
        .take()
        .zip(child.stdout.take())
        .context("no pipes")?;
    let copied = tokio::select! {
        copied = tokio::io::copy(&mut from_host, &mut stdin) => copied,
        copied = tokio::io::copy(&mut stdout, &mut to_host) => copied,
    };
    child.kill();
    Ok(copied.map(drop)?)
}
