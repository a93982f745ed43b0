//! Runs a skill's MCP server in the sandbox, for a client on the host.

use std::process::{Command, Stdio};

use anyhow::Context;

use super::{gateway::Gateway, process::Child};
use crate::wire::Server;

pub async fn run(gateway: Gateway, server: Server) {
    if let Err(error) = relay(&gateway, &server).await {
        eprintln!("{}: {error:#}", server.command);
    }
}

/// Joins the server's stdin and stdout to a new link, until either side closes.
async fn relay(gateway: &Gateway, server: &Server) -> anyhow::Result<()> {
    // The link is opened first, so that the host sees it close if the server cannot start.
    let link = gateway.open_link(&server.link).await?;
    let (mut from_host, mut to_host) = tokio::io::split(link);

    let mut command = Command::new(&server.command);
    command
        .args(&server.args)
        .envs(&server.env)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = Child::spawn(&mut command).context("cannot start")?;
    let mut stdin = child.stdin.take().context("no pipes")?;
    let mut stdout = child.stdout.take().context("no pipes")?;

    let copied = tokio::select! {
        copied = tokio::io::copy(&mut from_host, &mut stdin) => copied,
        copied = tokio::io::copy(&mut stdout, &mut to_host) => copied,
    };
    child.kill();
    copied?;
    Ok(())
}
