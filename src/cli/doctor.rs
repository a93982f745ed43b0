//! `nonnaclaw doctor`

use std::process::ExitCode;

use anyhow::Result;

use super::{global::Global, output};
use crate::doctor::{Daemon, Level, examine};

pub async fn run(global: &Global) -> Result<ExitCode> {
    let checks = match global.find_daemon().await? {
        Some(daemon) => daemon.doctor().await?,
        None => examine(&global.source_with_secrets(), Daemon::NotRunning).await,
    };
    if global.json {
        output::json(&checks)?;
    } else {
        checks
            .iter()
            .try_for_each(|check| output::line(&check.to_string()))?;
    }
    let any_failed = checks.iter().any(|check| check.level == Level::Failed);
    Ok(if any_failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
