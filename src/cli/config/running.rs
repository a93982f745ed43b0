//! Asks the daemon for the config that it runs.

use anyhow::Context;
use serde_json::Value;

use crate::{
    cli::global::Global,
    config::Source,
    daemon::control::{Client, Request},
};

/// The running daemon's config. If the usual config leads to the daemon, `place` becomes that one.
pub async fn running(global: &Global, place: &mut Source) -> anyhow::Result<Value> {
    // `--set` is for the new config alone.
    let global = &Global {
        config: global.config.clone(),
        set: vec![],
        json: false,
    };
    let beside = match global.config {
        None if global.find_daemon().await?.is_none() => {
            Client::find(
                &Source {
                    set: vec![],
                    ..place.clone()
                },
                false,
            )
            .await?
        }
        _ => None,
    };
    let mut daemon = if let Some(daemon) = beside {
        daemon
    } else {
        let usual = global.source(false);
        if usual.file.exists() {
            place.file = usual.file;
        }
        global
            .daemon()
            .await
            .context("with one file, `plan` asks the running daemon")?
    };
    daemon.ask(&Request::Config).await
}
