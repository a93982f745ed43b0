//! Logging in to remote skills. The daemon makes the login itself, because an operator may be able
//! neither to read its secrets nor to write its state directory. With no daemon, a command serves
//! these routes to itself.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use anyhow::Context;
use axum::{Json, Router, extract::State, routing::post};

use super::extract::JsonBody;
use crate::{
    api::{
        error::{ApiError, ApiResult},
        paths,
        types::{BeginLogin, FinishLogin, LoginTarget},
    },
    config::{self, Source, desired::Server},
    domain::{names::BridgeId, state_dir::StateDir, sync::lock},
    mcp::{
        Bridge, CurrentSnapshot,
        oauth::{Account, LoginLink, Logout, PendingLogin},
    },
};

pub struct LoginApi {
    source: Source,
    state_dir: StateDir,
    /// Absent when no daemon runs.
    current: Option<CurrentSnapshot>,
    /// A new login replaces one that was begun for the same connection.
    pending: Mutex<HashMap<BridgeId, PendingLogin>>,
}

type Api = State<Arc<LoginApi>>;

impl LoginApi {
    pub fn new(source: Source, state_dir: StateDir, current: Option<CurrentSnapshot>) -> Self {
        Self {
            source,
            state_dir,
            current,
            pending: Mutex::default(),
        }
    }

    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::LOGIN_BEGIN, post(begin))
            .route(paths::LOGIN_FINISH, post(finish))
            .route(paths::LOGOUT, post(log_out))
            .with_state(Arc::new(self))
    }

    fn bridge(&self, id: &BridgeId) -> Option<Arc<Bridge>> {
        self.current.as_ref()?.borrow().bridges.get(id).cloned()
    }

    async fn account(&self, target: &LoginTarget) -> ApiResult<Account> {
        let id = target.bridge_id();
        let server = match self.bridge(&id) {
            Some(bridge) => bridge.server.clone(),
            None => {
                let source = self.source.clone();
                let target = target.clone();
                let finding = tokio::task::spawn_blocking(move || find_server(&source, &target));
                finding.await.context("cannot read the config")??
            }
        };
        Account::of(&id, &server, &self.state_dir).ok_or_else(|| {
            ApiError::refused(format!(
                "`{id}` has no OAuth login, which is for a skill with a `url` and no \
                 `Authorization` header; see `nonnaclaw skill setup` for other logins"
            ))
        })
    }

    fn tell_bridge(&self, id: &BridgeId) {
        if let Some(bridge) = self.bridge(id) {
            bridge.reload_login();
        }
    }
}

/// Finds a server that does not run, such as that of a skill that no group uses yet.
fn find_server(source: &Source, target: &LoginTarget) -> ApiResult<Arc<Server>> {
    let LoginTarget { skill, scope } = target;
    let mut loaded = config::load(source);
    let found_skill = loaded.skills.remove(skill);
    let desired = loaded.into_desired().map_err(ApiError::refused)?;
    let found_skill = found_skill.ok_or_else(|| {
        ApiError::not_found(format!(
            "the config has no enabled skill `{skill}`; see `nonnaclaw skill list`"
        ))
    })?;
    let Some(scope) = scope else {
        return Ok(found_skill.server);
    };
    let scopes = desired.scopes();
    match scopes.get(scope).filter(|found| found.skill == *skill) {
        Some(found) if found.bridge == target.bridge_id() => Ok(found.server.clone()),
        Some(_) => Err(ApiError::refused(format!(
            "the scope `{scope}` shares the skill's login; leave out --scope, or give it a login \
             of its own with `oauth = {{}}`"
        ))),
        None => Err(ApiError::not_found(format!(
            "no group has a scope `{scope}` of the skill `{skill}`; add it to a group's `scopes`"
        ))),
    }
}

async fn begin(
    State(api): Api,
    JsonBody(request): JsonBody<BeginLogin>,
) -> ApiResult<Json<LoginLink>> {
    let account = api.account(&request.target).await?;
    let id = account.id.clone();
    let beginning = PendingLogin::begin(account, &request.redirect_uri);
    let (pending, link) = beginning.await.map_err(ApiError::refused)?;
    lock(&api.pending).insert(id, pending);
    Ok(Json(link))
}

async fn finish(State(api): Api, JsonBody(request): JsonBody<FinishLogin>) -> ApiResult<Json<()>> {
    let id = request.target.bridge_id();
    let pending = lock(&api.pending).remove(&id);
    let pending = pending
        .ok_or_else(|| ApiError::not_found(format!("no login to `{id}` is under way any more")))?;
    let finishing = pending.finish(&request.redirect);
    finishing.await.map_err(ApiError::refused)?;
    api.tell_bridge(&id);
    Ok(Json(()))
}

async fn log_out(
    State(api): Api,
    JsonBody(target): JsonBody<LoginTarget>,
) -> ApiResult<Json<Logout>> {
    let account = api.account(&target).await?;
    let logout = account.log_out().await?;
    if logout.had_login {
        api.tell_bridge(&account.id);
    }
    Ok(Json(logout))
}
