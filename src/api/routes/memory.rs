//! A group's past and its memory file.

use std::{fs::File, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use axum::{
    Json, Router,
    extract::State,
    routing::{get, post},
};
use jiff::tz::TimeZone;
use tokio::time::timeout;

use super::extract::{JsonBody, PathParam, QueryParams};
use crate::{
    api::{
        error::{ApiError, ApiResult},
        paths,
        types::{Forget, Memory, MemoryOwner, RestoreMemory, find_version},
    },
    config::live::LiveConfig,
    domain::{audit::AuditKind, names::Name, state_dir::StateDir},
    memory::{
        forget::{Forgetting, Report},
        import::import_once,
        search::{Query, Recalled, search},
        versions::MemoryFile,
    },
    policy::erasure::Erasure,
    sandbox::pool::Pool,
    store::{Db, Store},
    turn::active::{ActiveTurns, Pause},
};

/// How long `forget` waits for the group's turn to end, and then for its sandbox.
const PAUSE_TIMEOUT: Duration = Duration::from_mins(1);

pub struct MemoryApi {
    pub store: Store,
    pub state_dir: StateDir,
    pub server: ServedBy,
}

/// The process that serves these routes.
pub enum ServedBy {
    Daemon {
        config: LiveConfig,
        turns: Arc<ActiveTurns>,
        pool: Arc<Pool>,
    },
    Command {
        zone: TimeZone,
        /// Keeps daemons out of the state directory, for a command that changes it.
        claim: Option<File>,
    },
}

type Api = State<Arc<MemoryApi>>;

impl MemoryApi {
    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::RECALL, post(recall))
            .route(paths::FORGET, post(forget))
            .route(paths::MEMORY, get(memory))
            .route(paths::MEMORY_RESTORE, post(restore))
            .with_state(Arc::new(self))
    }

    fn zone(&self) -> TimeZone {
        match &self.server {
            ServedBy::Daemon { config, .. } => config.get().settings.zone.clone(),
            ServedBy::Command { zone, .. } => zone.clone(),
        }
    }

    /// A group that has left the config is known for as long as it has data.
    fn ensure_known(&self, db: &Db, group: &Name) -> Result<()> {
        let is_known = db.group_ids(group)?.is_some()
            || db.group_has_data(group)?
            || self.state_dir.workspace(group).exists();
        ensure!(
            is_known,
            ApiError::not_found(format!("there is no group {group}"))
        );
        Ok(())
    }

    fn memory_file(&self, db: &Db, group: Option<&Name>) -> Result<MemoryFile> {
        group.map_or(Ok(()), |group| self.ensure_known(db, group))?;
        Ok(MemoryFile::of(&self.state_dir, group))
    }

    /// Leaves the group with no turn and no sandbox, for as long as the result lives.
    async fn pause(&self, group: &Name) -> ApiResult<Option<Pause<'_>>> {
        let ServedBy::Daemon { turns, pool, .. } = &self.server else {
            return Ok(None);
        };
        let pausing = async {
            let pause = turns.pause(group).await;
            if let Some(sandbox) = pool.used(group) {
                sandbox.end();
                sandbox.removed().cancelled().await;
            }
            Some(pause)
        };
        timeout(PAUSE_TIMEOUT, pausing).await.map_err(|_| {
            ApiError::refused(format!(
                "the group {group} is still at work, so nothing was erased; send it /stop, or try later"
            ))
        })
    }
}

async fn recall(
    State(api): Api,
    PathParam(group): PathParam<Name>,
    JsonBody(query): JsonBody<Query>,
) -> ApiResult<Json<Vec<Recalled>>> {
    let found = api.store.clone().run_unsynced(move |db| {
        let zone = api.zone();
        api.ensure_known(db, &group)?;
        import_once(db, &api.state_dir, &group, &zone)?;
        search(db, &group, &query, &zone)
    });
    Ok(Json(found.await?))
}

async fn forget(
    State(api): Api,
    PathParam(group): PathParam<Name>,
    JsonBody(request): JsonBody<Forget>,
) -> ApiResult<Json<Report>> {
    let erasure = match (request.matching, request.before) {
        (Some(text), None) => Erasure::matching(&text).map_err(ApiError::invalid)?,
        (None, Some(time)) => Erasure::Before(time, api.zone()),
        _ => return Err(ApiError::invalid("give either `matching` or `before`")),
    };
    let forgetting = Forgetting {
        state_dir: api.state_dir.clone(),
        group: group.clone(),
        erasure,
        zone: api.zone(),
    };
    let check = {
        let api = api.clone();
        let group = group.clone();
        move |db: &Db| api.ensure_known(db, &group)
    };
    api.store.run(check).await?;
    if !request.confirmed {
        return Ok(Json(forgetting.preview(&api.store).await?));
    }

    let pause = api.pause(&group).await?;
    let report = forgetting.erase(&api.store).await?;
    drop(pause);
    let detail = format!("an operator erased {} message(s)", report.message_count);
    api.store
        .audit(&group, AuditKind::Command, "forget", &detail);
    api.store.flush_audit().await;
    Ok(Json(report))
}

async fn memory(
    State(api): Api,
    QueryParams(owner): QueryParams<MemoryOwner>,
) -> ApiResult<Json<Memory>> {
    let read = api.store.clone().run(move |db| {
        let file = api.memory_file(db, owner.group.as_ref())?;
        Ok(Memory {
            text: file.read()?,
            versions: file.versions(db)?,
        })
    });
    Ok(Json(read.await?))
}

async fn restore(
    State(api): Api,
    JsonBody(request): JsonBody<RestoreMemory>,
) -> ApiResult<Json<()>> {
    let restored = api.store.clone().run(move |db| {
        let file = api.memory_file(db, request.group.as_ref())?;
        file.restore(db, find_version(&file.versions(db)?, request.version)?)
    });
    Ok(Json(restored.await?))
}
