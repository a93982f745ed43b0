//! `nonnaclaw doctor`

use std::process::ExitCode;

use anyhow::Result;

use super::output;
use crate::{
    cli::global::Global,
    daemon::control::Request,
    doctor::{Level, examine},
};

pub async fn run(global: &Global) -> Result<ExitCode> {
    let checks = match global.find_daemon().await? {
        Some(mut daemon) => daemon.ask(&Request::Doctor).await?,
        None => examine(&global.source(true), false).await,
    };
    if global.json {
        output::json(&checks)?;
    }
    for check in checks.iter().filter(|_| !global.json) {
        let mark = match check.level {
            Level::Ok => "ok     ",
            Level::Warning => "warning",
            Level::Failed => "FAILED ",
        };
        output::line(&format!("{mark}  {}: {}", check.name, check.detail))?;
        check
            .fix
            .iter()
            .try_for_each(|fix| output::line(&format!("         fix: {fix}")))?;
    }
    Ok(if checks.iter().any(|check| check.level == Level::Failed) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
