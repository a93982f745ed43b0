//! An operator's own calls to the servers that the daemon runs.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
    routing::{get, post},
};

use super::extract::{JsonBody, PathParam};
use crate::{
    api::{
        error::{ApiError, ApiResult},
        paths,
    },
    domain::{audit::NewAuditEntry, names::Name, redact},
    mcp::{Bridge, CurrentSnapshot},
    store::Store,
    tools::OperatorCall,
};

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

/// For a call that a command has made to a server of its own.
async fn add_to_log(State(api): Api, JsonBody(entry): JsonBody<NewAuditEntry>) -> Json<()> {
    api.store.audit_for_operator(&entry);
    Json(())
}

fn redacted(json: &[u8]) -> Response {
    let body = redact::bytes(json).into_owned();
    ([(CONTENT_TYPE, "application/json")], body).into_response()
}
