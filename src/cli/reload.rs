//! `nonnaclaw reload`

use anyhow::Result;

use super::output;
use crate::{
    cli::global::Global,
    daemon::{Reloaded, control::Request},
};

pub async fn run(global: &Global) -> Result<()> {
    let reloaded: Reloaded = global.daemon().await?.ask(&Request::Reload).await?;
    if global.json {
        return output::json(&reloaded);
    }
    reloaded
        .warnings
        .iter()
        .try_for_each(|warning| output::line(warning))?;
    reloaded.needs_restart.iter().try_for_each(|key| {
        output::line(&format!(
            "{key} keeps its old value until the daemon restarts"
        ))
    })?;
    output::line("The daemon runs the current config.")
}
