//! `nonnaclaw skill setup`.

use std::env;

use anyhow::{Context, Result, ensure};

use super::declared;
use crate::{
    cli::global::Global,
    domain::{names::Name, text::one_line},
    mcp::process,
};

pub async fn run(name: &Name, global: &Global) -> Result<()> {
    let (skill, ..) = declared(name, global)?;
    let mut setup = skill
        .setup
        .with_context(|| format!("`{name}` has no `setup` step"))?;
    // The step may be what makes a secret in the first place.
    setup.env.retain(|variable, value| {
        value
            .expose()
            .inspect_err(|why| {
                crate::cli::output::note(&format!("warning: {variable} is left unset: {why}"))
            })
            .is_ok()
    });
    let program = one_line(&setup.command);
    let mut command = process::command(&setup)?;
    command.envs(env::var_os("TERM").map(|kind| ("TERM", kind)));
    let status = command
        .status()
        .await
        .with_context(|| format!("cannot run `{program}`"))?;
    ensure!(status.success(), "`{program}` failed ({status})");
    Ok(())
}
