//! `nonnaclaw doctor`

use std::process::ExitCode;

use anyhow::Result;

use super::{global::Global, output};
use crate::doctor::{Check, Daemon, Level, examine};

pub async fn run(global: &Global) -> Result<ExitCode> {
    let checks = match global.find_daemon().await? {
        Some(daemon) => daemon.doctor().await?,
        None => examine(&global.source_with_secrets(), Daemon::NotRunning).await,
    };
    if global.json {
        output::json(&checks)?;
    } else {
        checks.iter().try_for_each(print)?;
    }
    let any_failed = checks.iter().any(|check| check.level == Level::Failed);
    Ok(if any_failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn print(check: &Check) -> Result<()> {
    let level = match check.level {
        Level::Ok => "ok",
        Level::Warning => "warning",
        Level::Failed => "FAILED",
    };
    output::line(&format!("{level:<7}  {}: {}", check.name, check.detail))?;
    if let Some(fix) = &check.fix {
        output::line(&format!("         fix: {fix}"))?;
    }
    Ok(())
}
