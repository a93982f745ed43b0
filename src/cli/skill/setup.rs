//! `nonnaclaw skill setup`.

use std::{env, process::Stdio};

use anyhow::{Context, Result, ensure};
use tokio::io;

use super::lookup::find_skill;
use crate::{
    cli::{global::Global, output},
    config::desired::Process,
    domain::{names::Name, text::one_line},
    mcp::{fatal_lines::FatalLineWatch, process},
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
    if !setup.fatal_lines.is_empty() {
        command.stdout(Stdio::piped());
    }
    let program = one_line(&setup.command);
    let mut child = command
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot run `{program}`"))?;
    if let Some(stdout) = child.stdout.take() {
        let watch = FatalLineWatch::default();
        let mut stdout = watch.inspect(stdout, &setup.fatal_lines)?;
        let mut terminal = io::stdout();
        let shown = io::copy(&mut stdout, &mut terminal);
        watch.seen.run_until_cancelled(shown).await.transpose()?;
        watch.ensure_none_seen()?;
    }
    let status = child.wait().await?;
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
