//! Runs a skill's MCP server in the sandbox, for a client on the host.

use std::{
    io::ErrorKind,
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncReadExt, AsyncWrite, AsyncWriteExt, copy, split},
    time::sleep,
};

use super::{gateway::Gateway, process::Child};
use crate::wire::{Server, launch::LaunchEvent};

/// The end of a server's output is passed on this much later, so that its exit is known first.
const END_OF_OUTPUT_DELAY: Duration = Duration::from_millis(500);

pub async fn run(gateway: Gateway, server: Server) {
    if let Err(error) = relay(&gateway, &server).await {
        eprintln!("{}: {error:#}", server.command);
    }
}

/// Joins the server to new links, until the host closes them.
async fn relay(gateway: &Gateway, server: &Server) -> Result<()> {
    let (mut from_host, mut to_host) = split(gateway.open_link(&server.link).await?);
    let mut log = gateway.open_link(&server.stderr_link()).await?;
    let (mut host_closed, mut events) = split(gateway.open_link(&server.events_link()).await?);

    let mut command = Command::new(&server.command);
    command
        .args(&server.args)
        .envs(&server.env)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = match Child::spawn(&mut command) {
        Ok(child) => child,
        Err(error) => {
            let reason = match error.kind() {
                ErrorKind::NotFound => "not found".into(),
                _ => error.to_string(),
            };
            return report(&mut events, LaunchEvent::NotStarted { reason }).await;
        }
    };
    let mut stdin = child.stdin.take().context("no pipes")?;
    let mut stdout = child.stdout.take().context("no pipes")?;
    let mut stderr = child.stderr.take().context("no pipes")?;
    report(&mut events, LaunchEvent::Started { pid: child.pid() }).await?;

    let output = async {
        copy(&mut stdout, &mut to_host).await?;
        sleep(END_OF_OUTPUT_DELAY).await;
        to_host.shutdown().await
    };
    let exit = async {
        let status = child.wait().await.into_raw();
        report(&mut events, LaunchEvent::Exited { status }).await
    };
    let input = copy(&mut from_host, &mut stdin);
    let errors = copy(&mut stderr, &mut log);
    tokio::select! {
        _ = async { tokio::join!(input, output, errors, exit) } => {}
        _ = host_closed.read_u8() => {}
    }
    child.kill();
    Ok(())
}

/// Tells the host what became of a program.
pub async fn report(to_host: &mut (impl AsyncWrite + Unpin), event: LaunchEvent) -> Result<()> {
    let line = serde_json::to_string(&event)? + "\n";
    Ok(to_host.write_all(line.as_bytes()).await?)
}
