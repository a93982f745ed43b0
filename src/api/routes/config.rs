//! The running config: reading it, reloading it, and checking it against the machine.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    http::header::CONTENT_TYPE,
    response::IntoResponse,
    routing::{get, post},
};
use tokio::runtime::Handle;

use super::extract::JsonBody;
use crate::{
    api::{
        error::{ApiError, ApiResult},
        paths,
        types::{Assistant, Unregister},
    },
    config::{
        Source,
        live::{LiveConfig, ReloadOutcome, Reloader},
    },
    doctor::{self, Check},
    tools::{Registration, SandboxServers},
};

pub struct ConfigApi {
    pub source: Source,
    pub config: LiveConfig,
    pub reloader: Reloader,
    pub registration: Registration,
    pub sandbox_servers: Arc<SandboxServers>,
}

type Api = State<Arc<ConfigApi>>;

impl ConfigApi {
    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::ASSISTANT, get(assistant))
            .route(paths::CONFIG, get(merged_config))
            .route(paths::RELOAD, post(reload))
            .route(paths::UNREGISTER, post(unregister))
            .route(paths::DOCTOR, get(run_doctor))
            .with_state(Arc::new(self))
    }
}

async fn assistant(State(api): Api) -> Json<Assistant> {
    let settings = &api.config.get().settings;
    Json(Assistant {
        name: settings.name.clone(),
        timezone: settings.zone.iana_name().map(Into::into),
    })
}

async fn merged_config(State(api): Api) -> impl IntoResponse {
    (
        [(CONTENT_TYPE, "application/json")],
        api.reloader.status().merged.to_string(),
    )
}

async fn reload(State(api): Api) -> ApiResult<Json<ReloadOutcome>> {
    api.reloader
        .reload()
        .await
        .map(Json)
        .map_err(ApiError::refused)
}

async fn unregister(
    State(api): Api,
    JsonBody(request): JsonBody<Unregister>,
) -> ApiResult<Json<()>> {
    api.registration
        .unregister(request.group)
        .await
        .map(Json)
        .map_err(ApiError::refused)
}

async fn run_doctor(State(api): Api) -> ApiResult<Json<Vec<Check>>> {
    let failures = api.sandbox_servers.failures(&api.config.get());
    // It reads the whole database and walks every mount, so it gets a thread of its own.
    let checks = tokio::task::spawn_blocking(move || {
        Handle::current().block_on(doctor::examine(&api.source, doctor::Daemon::ThisProcess))
    });
    let mut checks = checks.await.map_err(anyhow::Error::from)?;
    doctor::sandbox_servers::add_failures(&mut checks, failures);
    Ok(Json(checks))
}
