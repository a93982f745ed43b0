//! `nonnaclaw skill setup`.

use std::{
    env,
    os::fd::{AsFd, OwnedFd},
    process::ExitStatus,
};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::{io, signal::ctrl_c};

use super::lookup::find_skill;
use crate::{
    cli::{global::Global, output},
    config::desired::{Process, Text},
    domain::{names::Name, text::one_line},
    mcp::{
        Standalone,
        fatal_lines::FatalLineWatch,
        process::{self, Running},
    },
    platform::terminal::SavedSettings,
    sandbox::skill::SkillSandboxes,
};

pub async fn run(name: &Name, global: &Global) -> Result<()> {
    let found = find_skill(name, global)?;
    let mut setup = found
        .skill
        .setup
        .with_context(|| format!("`{name}` has no `setup` step"))?;
    remove_unreadable_secrets(&mut setup);
    if let Ok(terminal_type) = env::var("TERM") {
        setup.env.insert("TERM".into(), Text::Plain(terminal_type));
    }

    let standalone = Standalone::new(found.desired)?;
    let sandboxes = &standalone.supervision.sandboxes;
    let terminal_settings = SavedSettings::of_input();
    let install_and_run = async {
        let prepared = standalone.supervision.packages.prepare(&setup).await?;
        run_and_watch(&prepared.process, sandboxes).await
    };
    let status = tokio::select! {
        status = install_and_run => status,
        _ = ctrl_c() => Err(anyhow!("it was interrupted")),
    };
    drop(terminal_settings);
    for hint in sandboxes.hints.of(name) {
        output::note(&format!("note: {hint}"));
    }
    standalone.stop().await;
    let status = status?;
    ensure!(
        status.success(),
        "`{}` failed ({status})",
        one_line(&setup.command)
    );
    Ok(())
}

/// The program's output passes through here only if it has to be searched for fatal lines.
async fn run_and_watch(setup: &Process, sandboxes: &SkillSandboxes) -> Result<ExitStatus> {
    if setup.fatal_lines.is_empty() {
        let stdout = io::stdout().as_fd().try_clone_to_owned()?;
        return run_in_terminal(setup, stdout, sandboxes).await;
    }
    let (stdout, its_stdout) = process::output_pipe()?;
    let show = async {
        let watch = FatalLineWatch::default();
        let mut stdout = watch.inspect(stdout, &setup.fatal_lines)?;
        let mut terminal = io::stdout();
        let shown = io::copy(&mut stdout, &mut terminal);
        watch.seen.run_until_cancelled(shown).await.transpose()?;
        watch.ensure_none_seen()
    };
    let (status, ()) = tokio::try_join!(run_in_terminal(setup, its_stdout, sandboxes), show)?;
    Ok(status)
}

/// A confined program can read and write the terminal. It cannot type into it, because it is in
/// another session.
async fn run_in_terminal(
    setup: &Process,
    stdout: OwnedFd,
    sandboxes: &SkillSandboxes,
) -> Result<ExitStatus> {
    if setup.container.is_some() {
        let stdin = io::stdin().as_fd().try_clone_to_owned()?;
        let stderr = io::stderr().as_fd().try_clone_to_owned()?;
        let mut running = Running::start(setup, [stdin, stdout, stderr], sandboxes).await?;
        return running.wait().await;
    }
    // Only in our own process group may a program on the host read the terminal.
    let spawned = process::command(setup)?
        .stdout(stdout)
        .kill_on_drop(true)
        .spawn();
    let mut child =
        spawned.with_context(|| format!("cannot run `{}`", one_line(&setup.command)))?;
    Ok(child.wait().await?)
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
