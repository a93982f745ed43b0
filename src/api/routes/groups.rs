//! What a group has: its access, its playbooks and its files.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use axum::{Json, Router, body::Body, extract::State, routing::get};
use tokio::{io::AsyncReadExt, task::spawn_blocking};
use tokio_util::io::ReaderStream;

use super::extract::{PathParam, QueryParams};
use crate::{
    api::{
        error::{ApiError, ApiResult},
        page_types::FileQuery,
        paths,
    },
    config::{
        self, Source,
        desired::{Desired, Group},
        explanation::Explanation,
        graph::{Edge, edges_of},
        live::LiveConfig,
    },
    domain::{names::Name, state_dir::StateDir},
    memory::playbooks::{self, PlaybookSummary},
    sandbox::workspace::Workspace,
};

const CHUNK_BYTES: usize = 64 << 10;

pub struct GroupsApi {
    pub source: Source,
    pub config: LiveConfig,
}

type Api = State<Arc<GroupsApi>>;

impl GroupsApi {
    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::ACCESS, get(access))
            .route(paths::GRAPH, get(graph))
            .route(paths::PLAYBOOKS, get(list_playbooks))
            .route(paths::FILE, get(file))
            .with_state(Arc::new(self))
    }

    /// Runs `read` on a thread where it may wait for the disk.
    async fn read<T: Send + 'static>(
        &self,
        name: &Name,
        read: impl FnOnce(&Desired, &Group) -> Result<T> + Send + 'static,
    ) -> ApiResult<T> {
        let desired = self.config.get();
        let group = find_group(&desired, name)?;
        let reading = spawn_blocking(move || read(&desired, &group));
        Ok(reading.await.map_err(anyhow::Error::from)??)
    }
}

pub(super) fn find_group(desired: &Desired, name: &Name) -> ApiResult<Arc<Group>> {
    let group = desired.groups.get(name).cloned();
    group.ok_or_else(|| ApiError::not_found(format!("there is no group `{name}`")))
}

/// The access is that of the running config, and the lines are those of the files as they are now.
async fn access(State(api): Api, PathParam(name): PathParam<Name>) -> ApiResult<Json<Explanation>> {
    let source = Source {
        read_secrets: false,
        ..api.source.clone()
    };
    let explain = move |desired: &Desired, group: &Group| {
        Ok(Explanation::of(&config::load(&source), desired, group))
    };
    api.read(&name, explain).await.map(Json)
}

async fn graph(State(api): Api) -> Json<BTreeSet<Edge>> {
    let desired = api.config.get();
    let groups = desired.groups.values();
    Json(groups.flat_map(|group| edges_of(&desired, group)).collect())
}

async fn list_playbooks(
    State(api): Api,
    PathParam(name): PathParam<Name>,
) -> ApiResult<Json<Vec<PlaybookSummary>>> {
    let list = |desired: &Desired, group: &Group| {
        playbooks::list(&StateDir::new(&desired.settings.state_dir), group)
    };
    api.read(&name, list).await.map(Json)
}

async fn file(
    State(api): Api,
    PathParam(name): PathParam<Name>,
    QueryParams(query): QueryParams<FileQuery>,
) -> ApiResult<Body> {
    let open = move |desired: &Desired, group: &Group| {
        let workspace = StateDir::new(&desired.settings.state_dir).workspace(&group.name);
        let opened = Workspace::open(&workspace)?.open_as_named_inside(&query.path);
        Ok(opened.map_err(|error| {
            ApiError::not_found(format!("the group has no such file now: {error:#}"))
        })?)
    };
    let file = api.read(&name, open).await?;
    let limit = file.limit();
    let file = tokio::fs::File::from_std(file.into_inner()).take(limit);
    Ok(Body::from_stream(ReaderStream::with_capacity(
        file,
        CHUNK_BYTES,
    )))
}
