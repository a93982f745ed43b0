//! The options that every command takes, and what they lead to.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::tz::TimeZone;

use super::time::zone_named;
use crate::{
    api::{
        client::Client,
        routes::{
            memory::{MemoryApi, ServedBy},
            web_access::WebAccessApi,
        },
    },
    config::{self, Source},
    domain::{clock::Clock, state_dir::StateDir},
    store::Store,
};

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
    /// The config, to be read without its secrets.
    pub fn source(&self) -> Source {
        Source {
            file: config::locate(self.config.as_deref()),
            set: self.set.clone(),
            read_secrets: false,
        }
    }

    pub fn source_with_secrets(&self) -> Source {
        Source {
            read_secrets: true,
            ..self.source()
        }
    }

    pub fn state_dir(&self) -> StateDir {
        StateDir::new(config::state_dir(&self.source()))
    }

    pub async fn find_daemon(&self) -> Result<Option<Client>> {
        Client::find(&self.source(), self.config.is_some()).await
    }

    pub async fn daemon(&self) -> Result<Client> {
        let file = self.source().file;
        let daemon = self.find_daemon().await?;
        daemon.with_context(|| {
            format!(
                "no daemon is running for {}; start one with `nonnaclaw run`",
                file.display()
            )
        })
    }

    /// A client for what is stored: the daemon if one runs, or else its store.
    pub async fn history(&self) -> Result<Client> {
        if let Some(daemon) = self.find_daemon().await? {
            return Ok(daemon);
        }
        let store = Store::open_for_reading(&self.used_state_dir()?.database(), Clock::System)?;
        Ok(Client::without_daemon(store))
    }

    /// As [`Self::history`], for the groups' memory.
    pub async fn memory(&self, will_write: bool) -> Result<Client> {
        if let Some(daemon) = self.find_daemon().await? {
            return Ok(daemon);
        }
        let state_dir = self.used_state_dir()?;
        let claim = will_write.then(|| state_dir.claim()).transpose()?;
        let store = match claim {
            Some(_) => Store::open(&state_dir.database(), Clock::System)?,
            None => Store::open_for_reading(&state_dir.database(), Clock::System)?,
        };
        let zone = zone_named(config::timezone(&self.source()));
        let api = MemoryApi {
            store,
            state_dir,
            server: ServedBy::Command { zone, claim },
        };
        Ok(Client::local(api.routes()))
    }

    /// As [`Self::history`], for signing browsers out.
    pub async fn web_access(&self) -> Result<Client> {
        if let Some(daemon) = self.find_daemon().await? {
            return Ok(daemon);
        }
        let state_dir = self.used_state_dir()?;
        let _claim = state_dir.claim()?;
        let api = WebAccessApi {
            store: Store::open(&state_dir.database(), Clock::System)?,
            config: None,
        };
        Ok(Client::local(api.routes()))
    }

    fn used_state_dir(&self) -> Result<StateDir> {
        let state_dir = self.state_dir();
        ensure!(
            state_dir.database().exists(),
            "no daemon has run on {} yet; start one with `nonnaclaw run` or `nonnaclaw chat`",
            state_dir.path().display()
        );
        Ok(state_dir)
    }

    /// The assistant's zone: the running daemon's, or else the config's.
    pub async fn zone(&self, client: &Client) -> Result<TimeZone> {
        let name = if client.has_daemon() {
            client.assistant().await?.timezone
        } else {
            config::timezone(&self.source())
        };
        Ok(zone_named(name))
    }
}
