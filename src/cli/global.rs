//! The options that every command takes, and what they lead to.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use crate::{config::Source, daemon::control::Client, domain::state_dir::StateDir};

#[derive(Args)]
pub struct Global {
    /// The config file [default: ./config.toml, then the XDG config directory, then /etc/nonnaclaw]
    #[arg(
        short,
        long,
        global = true,
        env = "NONNACLAW_CONFIG",
        value_name = "FILE"
    )]
    pub config: Option<PathBuf>,
    /// Set a config key, over every other layer
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Print data as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    /// The config, to be read with its secrets or without.
    pub fn source(&self, secrets: bool) -> Source {
        Source {
            file: crate::config::locate(self.config.as_deref()),
            set: self.set.clone(),
            secrets,
        }
    }

    pub fn state_dir(&self) -> StateDir {
        StateDir::new(crate::config::state_dir(&self.source(false)))
    }

    pub async fn find_daemon(&self) -> Result<Option<Client>> {
        Client::find(&self.source(false), self.config.is_some()).await
    }

    pub async fn daemon(&self) -> Result<Client> {
        let file = self.source(false).file;
        self.find_daemon().await?.with_context(|| {
            format!(
                "no daemon is running for {}; start one with `nonnaclaw run`",
                file.display()
            )
        })
    }
}
