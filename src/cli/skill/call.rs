//! `nonnaclaw skill call`.

use std::{io, process::ExitCode};

use anyhow::{Context, Result, ensure};

use super::{
    lookup::find_skill,
    server::{OwnServer, SkillInDaemon, print_hints, unless_interrupted},
};
use crate::{
    cli::{global::Global, output},
    domain::{names::Name, redact},
    mcp::RawJson,
    tools::{OperatorCall, result},
    wire::{json::repair, text::without_byte_order_mark},
};

#[derive(clap::Args)]
pub struct Args {
    /// A skill of the config
    name: Name,
    /// One of the tools that `skill try` lists
    tool: String,
    /// The arguments as a JSON object, or - to read that from standard input
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
}

pub async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let json = match args.arguments.as_str() {
        "-" => io::read_to_string(io::stdin()).context("cannot read the standard input")?,
        _ => args.arguments,
    };
    let arguments = serde_json::from_str(without_byte_order_mark(&json))
        .context(r#"the arguments must be one JSON object, such as '{"path": "notes.txt"}'"#)?;
    let call = OperatorCall {
        tool: args.tool,
        arguments,
    };
    let result = match SkillInDaemon::find(&args.name, global).await? {
        Some(daemon) if daemon.runs_server => call_through_daemon(&daemon, &call, global).await?,
        daemon => call_own_server(&args.name, &call, daemon.as_ref(), global).await?,
    };
    if global.json {
        output::raw_line(&redact::text(&repair(&result.0)))?;
    } else {
        output::line(&redact::text(&result::readable(&result)))?;
    }
    if result::is_error(&result) {
        Ok(ExitCode::FAILURE)
    } else {
        Ok(ExitCode::SUCCESS)
    }
}

async fn call_through_daemon(
    daemon: &SkillInDaemon,
    call: &OperatorCall,
    global: &Global,
) -> Result<RawJson> {
    if !global.set.is_empty() {
        output::note("warning: the daemon's server gets this call, and --set does not change it");
    }
    let outcome = daemon.call(call).await;
    if outcome.as_ref().map_or(true, result::is_error) {
        print_hints(&daemon.hints().await.unwrap_or_default());
    }
    outcome
}

async fn call_own_server(
    name: &Name,
    call: &OperatorCall,
    daemon: Option<&SkillInDaemon>,
    global: &Global,
) -> Result<RawJson> {
    let found = find_skill(name, global)?;
    ensure!(
        found.skill.server.push_notification.is_none(),
        "`{name}` pushes each message once, to whoever started it; start the daemon first"
    );
    found.redact_secrets(&found.chats);
    let server = OwnServer::start(name, &found, daemon)?;
    let outcome = unless_interrupted(server.call(call, daemon)).await;
    print_hints(&server.stop().await);
    outcome
}
