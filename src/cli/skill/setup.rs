//! `nonnaclaw skill setup`.

use std::env;

use anyhow::{Context, Result, ensure};

use super::lookup::find_skill;
use crate::{
    cli::{global::Global, output},
    config::desired::Process,
    domain::{names::Name, text::one_line},
    mcp::process,
};

pub async fn run(name: &Name, global: &Global) -> Result<()> {
    let skill = find_skill(name, global)?.skill;
    let mut setup = skill
        .setup
        .with_context(|| format!("`{name}` has no `setup` step"))?;
    remove_unreadable_secrets(&mut setup);

    let mut command = process::command(&setup)?;
    if let Some(terminal_type) = env::var_os("TERM") {
        command.env("TERM", terminal_type);
    }
    let program = one_line(&setup.command);
    let status = command
        .status()
        .await
        .with_context(|| format!("cannot run `{program}`"))?;
    ensure!(status.success(), "`{program}` failed ({status})");
    Ok(())
}

/// A secret that cannot be read is only a warning, because the setup step may be what creates it.
fn remove_unreadable_secrets(setup: &mut Process) {
    setup.env.retain(|variable, value| match value.expose() {
        Ok(_) => true,
        Err(reason) => {
            output::note(&format!("warning: {variable} is left unset: {reason}"));
            false
        }
    });
}
