//! What can be read from the store alone: the audit trail, usage, turns, tasks and the queue.

use std::time::Duration;

use axum::{Json, Router, extract::State, response::Response, routing::get};
use futures::{StreamExt, stream};
use tokio::sync::watch;

use super::extract::{PathParam, QueryParams, event_stream};
use crate::{
    api::{
        error::{ApiError, ApiResult},
        paths,
        types::{TurnDetail, TurnMessage},
    },
    domain::{audit::AuditEntry, event::TurnOutcome, ids::TurnId},
    schedule::{self, ListedTask, TaskQuery},
    store::{
        Db, Store, Topic,
        audit::AuditFilter,
        queue::Item,
        turns::{TurnFilter, TurnKey, TurnSummary},
        usage::{DailyUsage, UsageQuery, UsageReport},
    },
};

/// On a full disk new entries cannot be written, and those that are on disk are still worth
/// showing.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct HistoryApi {
    pub store: Store,
    /// A daemon is running on the store.
    pub has_daemon: bool,
}

impl HistoryApi {
    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::LOG, get(log))
            .route(paths::LOG_STREAM, get(follow_log))
            .route(paths::USAGE, get(usage))
            .route(paths::USAGE_REPORT, get(usage_report))
            .route(paths::TURNS, get(turns))
            .route(paths::TURN, get(turn))
            .route(paths::TASKS, get(tasks))
            .route(paths::QUEUE, get(queue))
            .with_state(self)
    }

    /// A turn that was left open is not running, if no daemon is.
    fn correct_outcome(&self, turn: &mut TurnSummary) {
        if !self.has_daemon && turn.outcome == TurnOutcome::Running {
            turn.outcome = TurnOutcome::Interrupted;
        }
    }
}

/// Reads the audit trail one batch after another.
struct LogReader {
    store: Store,
    filter: AuditFilter,
    written: watch::Receiver<()>,
}

impl LogReader {
    async fn open(store: Store, filter: AuditFilter) -> Self {
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, store.flush_audit()).await;
        let written = store.watch(Topic::Audit);
        Self {
            store,
            filter,
            written,
        }
    }

    /// The entries that match, and that no earlier call returned.
    async fn read(&mut self) -> anyhow::Result<Vec<AuditEntry>> {
        let filter = self.filter.clone();
        let read = self
            .store
            .run(move |db| Ok((db.audit_trail(&filter)?, db.newest_audit_id()?)));
        let (entries, newest) = read.await?;
        self.filter.after = newest;
        self.filter.limit = None;
        Ok(entries)
    }
}

async fn log(
    State(history): State<HistoryApi>,
    QueryParams(filter): QueryParams<AuditFilter>,
) -> ApiResult<Json<Vec<AuditEntry>>> {
    Ok(Json(
        LogReader::open(history.store, filter).await.read().await?,
    ))
}

async fn follow_log(
    State(history): State<HistoryApi>,
    QueryParams(filter): QueryParams<AuditFilter>,
) -> ApiResult<Response> {
    let mut reader = LogReader::open(history.store, filter).await;
    let so_far = reader.read().await?;
    let later = stream::unfold(reader, async |mut reader| {
        reader.written.changed().await.ok()?;
        Some((reader.read().await.ok()?, reader))
    });
    Ok(event_stream(stream::iter([so_far]).chain(later)))
}

async fn usage(State(history): State<HistoryApi>) -> ApiResult<Json<Vec<DailyUsage>>> {
    Ok(Json(history.store.run(|db| db.recent_usage()).await?))
}

async fn usage_report(
    State(history): State<HistoryApi>,
    QueryParams(query): QueryParams<UsageQuery>,
) -> ApiResult<Json<UsageReport>> {
    let report = history.store.run(move |db| db.usage_report(query));
    Ok(Json(report.await?))
}

async fn tasks(
    State(history): State<HistoryApi>,
    QueryParams(query): QueryParams<TaskQuery>,
) -> ApiResult<Json<Vec<ListedTask>>> {
    Ok(Json(
        history
            .store
            .run(move |db| schedule::list(db, &query))
            .await?,
    ))
}

async fn queue(State(history): State<HistoryApi>) -> ApiResult<Json<Vec<Item>>> {
    Ok(Json(history.store.run(|db| db.queue_items()).await?))
}

async fn turns(
    State(history): State<HistoryApi>,
    QueryParams(filter): QueryParams<TurnFilter>,
) -> ApiResult<Json<Vec<TurnSummary>>> {
    let mut turns = history.store.run(move |db| db.turns(&filter)).await?;
    turns
        .iter_mut()
        .for_each(|turn| history.correct_outcome(turn));
    Ok(Json(turns))
}

async fn turn(
    State(history): State<HistoryApi>,
    PathParam(id): PathParam<TurnId>,
) -> ApiResult<Json<TurnDetail>> {
    let mut detail = history.store.run(move |db| read_turn(db, &id)).await?;
    history.correct_outcome(&mut detail.summary);
    Ok(Json(detail))
}

/// The one turn whose id starts with `id`.
pub(super) fn find_turn(db: &Db, id: &TurnId) -> anyhow::Result<(TurnKey, TurnSummary)> {
    let mut matches = db.turns_by_prefix(id)?;
    let Some((key, summary)) = matches.pop() else {
        anyhow::bail!(ApiError::not_found(format!(
            "there is no turn {id}; `nonnaclaw turns` lists those that are kept"
        )));
    };
    if !matches.is_empty() {
        anyhow::bail!(ApiError::invalid(format!(
            "the ids of several turns start with {id}; give more of it"
        )));
    }
    Ok((key, summary))
}

fn read_turn(db: &Db, id: &TurnId) -> anyhow::Result<TurnDetail> {
    let (key, summary) = find_turn(db, id)?;
    let messages = db
        .messages_of_turn(key)?
        .into_iter()
        .map(|row| TurnMessage {
            time: row.message.time,
            sender: row.message.sender,
            text: row.message.body.text,
        });
    Ok(TurnDetail {
        summary,
        messages: messages.collect(),
        events: db.events(key)?,
    })
}
