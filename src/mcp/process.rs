//! Starts a skill's program, in its container or on the host.

use std::{collections::BTreeMap, os::fd::OwnedFd, path::Path, process::ExitStatus, sync::Arc};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::process::Command;

pub use crate::platform::pipes::{input_pipe, output_pipe};
use crate::{
    config::desired::Process,
    domain::log_file::LogFile,
    egress::LoopbackHints,
    platform::{
        files::private_dir,
        process::{Child, OWN_NAME, command_with_env, own_binary},
        user::{ROOT_ID, is_root},
    },
    policy::environment::is_inherited,
    sandbox::skill::{ConfinedProcess, SkillSandboxes},
    wire::launch::Launch,
};

/// A program and all that it starts. They are killed when this is dropped.
pub enum Running {
    OnHost(Box<Child>),
    Confined(Box<ConfinedProcess>),
}

impl Running {
    /// `stdio` is the program's input, output and error output.
    pub async fn start(
        process: &Process,
        stdio: [OwnedFd; 3],
        sandboxes: &SkillSandboxes,
    ) -> Result<Self> {
        let Some(container) = &process.container else {
            let [stdin, stdout, stderr] = stdio;
            let child = Child::spawn(command(process)?.stdin(stdin).stdout(stdout).stderr(stderr))?;
            return Ok(Self::OnHost(child.into()));
        };
        let launch = Launch {
            command: process.command.clone(),
            args: process.args.clone(),
            env: own_variables(process)?,
            cwd: process.cwd.clone(),
        };
        let confined = sandboxes.launch(container, launch, stdio).await?;
        Ok(Self::Confined(confined.into()))
    }

    /// Has the owner told of the paths that a confined program lacks, when its errors name them.
    /// With `loopback_hints`, the same goes for the host's ports.
    pub fn watch_errors_in(&self, log: &LogFile, loopback_hints: Option<LoopbackHints>) {
        if let Self::Confined(confined) = self {
            let path_hints = confined.path_hints();
            log.set_inspector(Arc::new(move |text: &str| {
                path_hints.inspect(text);
                if let Some(loopback_hints) = &loopback_hints {
                    loopback_hints.inspect(text);
                }
            }));
        }
    }

    pub fn pid(&self) -> Option<u32> {
        match self {
            Self::OnHost(child) => child.process.id(),
            Self::Confined(confined) => confined.pid,
        }
    }

    pub async fn wait(&mut self) -> Result<ExitStatus> {
        match self {
            Self::OnHost(child) => Ok(child.process.wait().await?),
            Self::Confined(confined) => confined.wait().await,
        }
    }

    /// Asks the program to end, and kills what is left of it after a grace period.
    pub async fn stop(self) {
        match self {
            Self::OnHost(child) => child.stop().await,
            Self::Confined(confined) => confined.stop().await,
        }
    }
}

/// The program to run on the host.
pub fn program(process: &Process) -> &Path {
    if process.command == OWN_NAME {
        own_binary()
    } else {
        Path::new(&process.command)
    }
}

/// Creates the skill's private `HOME`, and returns the command for its program. The command's
/// environment has none of the daemon's own secrets.
pub fn command(process: &Process) -> Result<Command> {
    private_dir(&process.home)
        .with_context(|| format!("cannot create {}", process.home.display()))?;
    if is_root() {
        // This tells a later container that any file in it may belong to root.
        let _ = std::os::unix::fs::chown(&process.home, Some(ROOT_ID), Some(ROOT_ID));
    }
    ensure!(
        process.cwd.is_dir(),
        "its working directory {} does not exist",
        process.cwd.display()
    );
    let mut command = command_with_env(program(process), is_inherited);
    command
        .args(&process.args)
        .current_dir(&process.cwd)
        .envs(own_variables(process)?);
    Ok(command)
}

/// `HOME`, and the variables that the config gives.
fn own_variables(process: &Process) -> Result<BTreeMap<String, String>> {
    let mut variables = BTreeMap::from([("HOME".into(), process.home.to_string_lossy().into())]);
    for (name, text) in &process.env {
        let value = text
            .expose()
            .map_err(|reason| anyhow!("{name}: {reason}"))?;
        variables.insert(name.clone(), value.into());
    }
    Ok(variables)
}
