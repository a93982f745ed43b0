//! The command that starts a skill's program.

use std::path::Path;

use anyhow::{Context, anyhow};
use tokio::process::Command;

use crate::{
    config::desired::Process,
    platform::{
        files::private_dir,
        process::{bare, own_binary},
    },
};

/// What a skill inherits, in upper or lower case, besides `LC_*`.
const INHERITED: &[&str] = &[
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

/// `nonnaclaw` means this very binary, whatever is on the `PATH`.
pub fn program(process: &Process) -> &Path {
    if process.command == "nonnaclaw" {
        own_binary()
    } else {
        Path::new(&process.command)
    }
}

/// A skill's program, with its private `HOME` made and none of the daemon's own secrets.
pub fn command(process: &Process) -> anyhow::Result<Command> {
    private_dir(&process.home)
        .with_context(|| format!("cannot create {}", process.home.display()))?;
    anyhow::ensure!(
        process.cwd.is_dir(),
        "its working directory {} does not exist",
        process.cwd.display()
    );
    let mut command = bare(program(process), |name| {
        name.starts_with("LC_") || INHERITED.contains(&&*name.to_uppercase())
    });
    command
        .args(&process.args)
        .current_dir(&process.cwd)
        .env("HOME", &process.home);
    for (name, value) in &process.env {
        command.env(
            name,
            value.expose().map_err(|why| anyhow!("{name}: {why}"))?,
        );
    }
    Ok(command)
}
