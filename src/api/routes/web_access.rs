//! Signs browsers in to the web page, and out.

use std::sync::Arc;

use anyhow::ensure;
use axum::{Json, Router, extract::State, routing::post};

use super::extract::JsonBody;
use crate::{
    api::{
        error::{ApiError, ApiResult},
        page_types::{Credential, SignOut, Visit, WebLink},
        paths,
    },
    config::live::LiveConfig,
    domain::audit::AuditKind,
    egress::relayed::is_from_sandbox,
    store::{Store, web_secrets::WebSecret},
};

pub struct WebAccessApi {
    pub store: Store,
    /// Absent if no daemon runs.
    pub config: Option<LiveConfig>,
}

type Api = State<Arc<WebAccessApi>>;

impl WebAccessApi {
    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::WEB_LINK, post(link))
            .route(paths::WEB_SIGN_IN, post(sign_in))
            .route(paths::WEB_CHECK, post(check))
            .route(paths::WEB_SIGN_OUT, post(sign_out))
            .route(paths::WEB_FROM_SANDBOX, post(from_sandbox))
            .with_state(Arc::new(self))
    }
}

async fn link(State(api): Api) -> ApiResult<Json<WebLink>> {
    let code = api.store.run(|db| db.new_web_secret(WebSecret::Link));
    let desired = api.config.as_ref().map(LiveConfig::get);
    let settings = desired.as_ref().map(|desired| &desired.settings);
    Ok(Json(WebLink {
        code: code.await?,
        listen: settings.and_then(|settings| settings.listen),
        allowed_hosts: settings.map_or_else(Vec::new, |settings| settings.allowed_hosts.clone()),
    }))
}

/// Takes the code of a link, and gives the token of a browser.
async fn sign_in(State(api): Api, JsonBody(code): JsonBody<Credential>) -> ApiResult<Json<String>> {
    let token = api.store.run(move |db| {
        ensure!(
            db.is_valid_web_secret(WebSecret::Link, &code.secret)?,
            ApiError::refused("This link has been used, or has expired.")
        );
        db.remove_web_secret(Some(&code.secret))?;
        db.new_web_secret(WebSecret::Session)
    });
    let token = token.await?;
    api.store
        .audit("", AuditKind::Command, "web", "a browser has signed in");
    Ok(Json(token))
}

async fn check(State(api): Api, JsonBody(token): JsonBody<Credential>) -> ApiResult<Json<bool>> {
    let store = &api.store;
    let is_valid = store.run(move |db| db.is_valid_web_secret(WebSecret::Session, &token.secret));
    Ok(Json(is_valid.await?))
}

async fn from_sandbox(JsonBody(visit): JsonBody<Visit>) -> Json<bool> {
    Json(is_from_sandbox(visit.client, visit.port))
}

async fn sign_out(State(api): Api, JsonBody(request): JsonBody<SignOut>) -> ApiResult<Json<()>> {
    let store = &api.store;
    let count = store.run(move |db| db.remove_web_secret(request.secret.as_deref()));
    let detail = format!("{} browser(s) or link(s) signed out", count.await?);
    store.audit("", AuditKind::Command, "web", &detail);
    Ok(Json(()))
}
