//! Asks the daemon for the config that it runs.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{api::client::Client, cli::global::Global, config::Source};

/// The running daemon's config, merged. `location` says where the new config is taken to stand. If
/// the daemon is found through the usual config, that one's path replaces it.
pub async fn daemon_config(global: &Global, location: &mut Source) -> Result<Value> {
    // `--set` is for the new config alone.
    let global = Global {
        config: global.config.clone(),
        set: vec![],
        json: false,
    };
    if global.config.is_none() && global.find_daemon().await?.is_none() {
        let new_config = Source {
            set: vec![],
            ..location.clone()
        };
        if let Some(daemon) = Client::find(&new_config, false).await? {
            return daemon.config().await;
        }
    }
    let usual = global.source().file;
    if usual.exists() {
        location.file = usual;
    }
    let daemon = global
        .daemon()
        .await
        .context("with one file, `plan` asks the running daemon")?;
    daemon.config().await
}
