//! Finds the host's programs that install a package.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::{process::Command, time::timeout};
use which::which;

use crate::config::{install::InstallRequest, package::Registry};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

const PRINT_PYTHON_PATH: &str = "import os, sys; print(os.path.realpath(sys._base_executable))";

pub struct Tools {
    /// Node or Python itself, and not a version manager's shim for it.
    pub(super) interpreter: PathBuf,
    /// npm or uv. Absent if Python installs with its own pip.
    pub(super) installer: Option<PathBuf>,
}

impl Tools {
    pub async fn find(request: &InstallRequest) -> Result<Self> {
        match request.package.registry {
            Registry::Npm => Self::find_node().await,
            Registry::Pypi => Self::find_python(&request.python).await,
        }
    }

    async fn find_node() -> Result<Self> {
        let missing = |name| format!("`{name}` is not on the PATH; install Node.js with npm");
        let node = which("node").ok().with_context(|| missing("node"))?;
        let interpreter = PathBuf::from(output_of(&node, &["-p", "process.execPath"]).await?);
        let npm = which(interpreter.with_file_name("npm")).or_else(|_| which("npm"));
        Ok(Self {
            installer: Some(npm.ok().with_context(|| missing("npm"))?),
            interpreter,
        })
    }

    async fn find_python(name: &str) -> Result<Self> {
        let python = which(name).ok().with_context(|| {
            format!("`{name}` is not on the PATH; install Python, or set `packages.python`")
        })?;
        let interpreter = output_of(&python, &["-I", "-c", PRINT_PYTHON_PATH]).await?;
        let interpreter = PathBuf::from(interpreter);
        let uv = which("uv").ok();
        ensure!(
            uv.is_some()
                || output_of(&interpreter, &["-I", "-c", "import ensurepip"])
                    .await
                    .is_ok(),
            "`{name}` cannot make a virtual environment; install uv, or the system's python3-venv"
        );
        Ok(Self {
            interpreter,
            installer: uv,
        })
    }
}

async fn output_of(program: &Path, args: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    command.args(args).current_dir("/");
    command.stdin(Stdio::null()).kill_on_drop(true);
    let output = timeout(ANSWER_TIMEOUT, command.output()).await;
    let output = output.ok().and_then(Result::ok);
    let output = output
        .filter(|output| output.status.success())
        .with_context(|| format!("{} does not work", program.display()))?;
    Ok(String::from_utf8(output.stdout)?.trim().into())
}
