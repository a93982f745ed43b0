//! The command that starts a skill's program.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::process::Command;

use crate::{
    config::desired::Process,
    platform::{
        files::private_dir,
        process::{command_with_env, own_binary},
    },
};

/// The environment variables that a skill inherits, in upper or lower case. It also inherits
/// `LC_*`.
const INHERITED_VARIABLES: &[&str] = &[
    "PATH",
    "LANG",
    "LANGUAGE",
    "LOCALE_ARCHIVE",
    "TZ",
    "TZDIR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
];

/// The program to run. `nonnaclaw` always means the running binary, whatever is on the `PATH`.
pub fn program(process: &Process) -> &Path {
    if process.command == "nonnaclaw" {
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
    ensure!(
        process.cwd.is_dir(),
        "its working directory {} does not exist",
        process.cwd.display()
    );
    let mut command = command_with_env(program(process), is_inherited);
    command
        .args(&process.args)
        .current_dir(&process.cwd)
        .env("HOME", &process.home);
    for (name, text) in &process.env {
        let value = text
            .expose()
            .map_err(|reason| anyhow!("{name}: {reason}"))?;
        command.env(name, value);
    }
    Ok(command)
}

fn is_inherited(variable: &str) -> bool {
    variable.starts_with("LC_") || INHERITED_VARIABLES.contains(&variable.to_uppercase().as_str())
}
