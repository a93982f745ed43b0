//! The checks of the machine, with the failures that the daemon sees as it runs the skills.

use std::sync::Arc;

use axum::{Json, Router, extract::State, routing::get};
use tokio::{runtime::Handle, task::spawn_blocking};

use super::status::StatusApi;
use crate::{
    api::{error::ApiResult, paths, problems::skill_failures},
    config::{Source, live::LiveConfig},
    doctor::{self, Check, Level},
    tools::SandboxServers,
};

pub struct DoctorApi {
    pub source: Source,
    pub config: LiveConfig,
    pub sandbox_servers: Arc<SandboxServers>,
    pub status: Arc<StatusApi>,
}

impl DoctorApi {
    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::DOCTOR, get(examine))
            .with_state(Arc::new(self))
    }
}

async fn examine(State(api): State<Arc<DoctorApi>>) -> ApiResult<Json<Vec<Check>>> {
    let source = api.source.clone();
    // It reads the whole database and walks every mount, so it gets a thread of its own.
    let checks = spawn_blocking(move || {
        Handle::current().block_on(doctor::examine(&source, doctor::Daemon::ThisProcess))
    });
    let mut checks = checks.await.map_err(anyhow::Error::from)?;
    let failures = api.sandbox_servers.failures(&api.config.get());
    doctor::sandbox_servers::add_failures(&mut checks, failures);
    match api.status.gather().await {
        Ok(status) => {
            for problem in skill_failures(&status) {
                let failure = Check::failed(&problem.subject, problem.cause, &problem.fix);
                add_failure(&mut checks, failure);
            }
        }
        // The other checks are still given, because they may name the cause.
        Err(error) => checks.push(Check::failed(
            "status",
            format!("{error:#}"),
            "see the daemon's log",
        )),
    }
    Ok(Json(checks))
}

/// Replaces the check of the same name, unless that has failed too, and so has a more exact fix.
fn add_failure(checks: &mut Vec<Check>, failure: Check) {
    match checks.iter_mut().find(|check| check.name == failure.name) {
        Some(check) if check.level == Level::Failed => {}
        Some(check) => *check = failure,
        None => checks.push(failure),
    }
}
