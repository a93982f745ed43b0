//! `nonnaclaw reload`

use anyhow::Result;

use super::{global::Global, output};

pub async fn run(global: &Global) -> Result<()> {
    let outcome = global.daemon().await?.reload().await?;
    if global.json {
        return output::json(&outcome);
    }
    for warning in &outcome.warnings {
        output::line(warning)?;
    }
    for key in &outcome.needs_restart {
        output::line(&format!(
            "{key} keeps its old value until the daemon restarts"
        ))?;
    }
    output::line("The daemon runs the current config.")
}
