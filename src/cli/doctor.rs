//! `nonnaclaw doctor`

use std::process::ExitCode;

use anyhow::Result;

use super::{global::Global, output};
use crate::{
    api::{client::Client, problems::skill_failures},
    doctor::{Check, Daemon, Level, examine},
};

pub async fn run(global: &Global) -> Result<ExitCode> {
    let checks = match global.find_daemon().await? {
        Some(daemon) => ask_daemon(&daemon).await?,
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

/// The daemon's checks of the machine, and the failures that it sees as it runs the skills.
async fn ask_daemon(daemon: &Client) -> Result<Vec<Check>> {
    let mut checks = daemon.doctor().await?;
    match daemon.status().await {
        Ok(status) => {
            for problem in skill_failures(&status) {
                let failure = Check::failed(&problem.subject, problem.cause, &problem.fix);
                add_failure(&mut checks, failure);
            }
        }
        // The other checks are still shown, because they may name the cause.
        Err(error) => checks.push(Check::failed(
            "status",
            format!("{error:#}"),
            "see the daemon's log",
        )),
    }
    Ok(checks)
}

/// Replaces the check of the same name, unless that has failed too, and so has a more exact fix.
fn add_failure(checks: &mut Vec<Check>, failure: Check) {
    match checks.iter_mut().find(|check| check.name == failure.name) {
        Some(check) if check.level == Level::Failed => {}
        Some(check) => *check = failure,
        None => checks.push(failure),
    }
}
