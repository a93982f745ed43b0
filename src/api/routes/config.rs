//! The running config: reading it, reloading it, and taking a registered group out of it.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    http::header::CONTENT_TYPE,
    response::IntoResponse,
    routing::{get, post},
};

use super::extract::JsonBody;
use crate::{
    api::{
        error::{ApiError, ApiResult},
        paths,
        types::{Assistant, Unregister},
    },
    config::live::{LiveConfig, ReloadOutcome, Reloader},
    tools::Registration,
};

pub struct ConfigApi {
    pub config: LiveConfig,
    pub reloader: Reloader,
    pub registration: Registration,
}

type Api = State<Arc<ConfigApi>>;

impl ConfigApi {
    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::ASSISTANT, get(assistant))
            .route(paths::CONFIG, get(merged_config))
            .route(paths::RELOAD, post(reload))
            .route(paths::UNREGISTER, post(unregister))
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
