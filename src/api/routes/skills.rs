//! The servers that the daemon runs: their logs, and an operator's own calls to them.

use std::{fs, sync::Arc};

use axum::{
    Json, Router,
    extract::State,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use tokio::task::spawn_blocking;

use super::extract::{JsonBody, PathParam, QueryParams};
use crate::{
    api::{
        error::{ApiError, ApiResult},
        page_types::Latest,
        paths,
    },
    domain::{
        audit::NewAuditEntry, log_file::last_lines, names::Name, redact, state_dir::StateDir,
    },
    mcp::{Bridge, CurrentSnapshot},
    store::Store,
    tools::OperatorCall,
};

const DEFAULT_LOG_LINES: u32 = 100;

pub struct SkillsApi {
    pub current: CurrentSnapshot,
    pub store: Store,
}

type Api = State<Arc<SkillsApi>>;

impl SkillsApi {
    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::SKILL_TOOLS, get(tools))
            .route(paths::SKILL_CALL, post(call))
            .route(paths::SKILL_LOG, get(log))
            .route(paths::LOG, post(add_to_log))
            .with_state(Arc::new(self))
    }

    fn bridge(&self, skill: &Name) -> ApiResult<Arc<Bridge>> {
        let bridge = self.current.borrow().bridges.get(&**skill).cloned();
        bridge.ok_or_else(|| ApiError::not_found(format!("the daemon runs no skill `{skill}`")))
    }
}

async fn tools(State(api): Api, PathParam(skill): PathParam<Name>) -> ApiResult<Response> {
    let bridge = api.bridge(&skill)?;
    let session = bridge.session().await.map_err(ApiError::refused)?;
    let json = serde_json::to_vec(&session.tools()).map_err(anyhow::Error::from)?;
    Ok(redacted(&json))
}

async fn call(
    State(api): Api,
    PathParam(skill): PathParam<Name>,
    JsonBody(call): JsonBody<OperatorCall>,
) -> ApiResult<Response> {
    let bridge = api.bridge(&skill)?;
    let session = bridge.session().await.map_err(ApiError::refused)?;
    call.check_tool(&skill, &session.tools())
        .map_err(ApiError::not_found)?;
    api.store.audit_for_operator(&call.start_entry(&skill));
    let outcome = call.make(&bridge).await;
    if let Some(entry) = call.failure_entry(&skill, &outcome) {
        api.store.audit_for_operator(&entry);
    }
    Ok(redacted(&outcome.map_err(ApiError::refused)?.0))
}

async fn log(
    State(api): Api,
    PathParam(skill): PathParam<Name>,
    QueryParams(latest): QueryParams<Latest>,
) -> ApiResult<Json<Vec<String>>> {
    let path = StateDir::new(&api.current.borrow().desired.settings.state_dir).log(&skill);
    let count = latest.limit.unwrap_or(DEFAULT_LOG_LINES) as usize;
    let lines =
        spawn_blocking(move || last_lines(&path, &fs::read(&path).unwrap_or_default(), count));
    Ok(Json(lines.await.map_err(anyhow::Error::from)?))
}

/// For a call that a command has made to a server of its own.
async fn add_to_log(State(api): Api, JsonBody(entry): JsonBody<NewAuditEntry>) -> Json<()> {
    api.store.audit_for_operator(&entry);
    Json(())
}

fn redacted(json: &[u8]) -> Response {
    let body = redact::bytes(json).into_owned();
    ([(CONTENT_TYPE, "application/json")], body).into_response()
}
