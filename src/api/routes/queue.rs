//! Retrying and dropping what is in the queue.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use axum::{Json, Router, extract::State, routing::post};
use tokio::time::{Instant, sleep};

use super::extract::JsonBody;
use crate::{
    api::{
        error::{ApiError, ApiResult},
        paths,
        types::{QueueChange, QueueSelection, UnchangedItem},
    },
    config::{desired::Desired, live::LiveConfig},
    domain::audit::AuditKind,
    store::{
        Db, Store,
        queue::{Item, ItemId, ItemState},
    },
    turn::{
        availability::Availability,
        requeue::{self, Refusal},
    },
};

/// How long a drop waits for a turn or a send to end. One that keeps failing is soon over.
const DROP_TIMEOUT: Duration = Duration::from_secs(3);
const DROP_CHECK_INTERVAL: Duration = Duration::from_millis(100);

type Action = fn(&Db, &Desired, &Item) -> Result<Option<Refusal>>;

#[derive(Clone)]
pub struct QueueApi {
    pub store: Store,
    pub config: LiveConfig,
    pub availability: Arc<Availability>,
}

async fn retry(
    State(api): State<QueueApi>,
    JsonBody(selection): JsonBody<QueueSelection>,
) -> ApiResult<Json<QueueChange>> {
    let selection = QueueSelection {
        include_waiting: true,
        ..selection
    };
    let change = api.apply(selection, requeue::retry, "retried").await?;
    // A message may be waiting for its model, and not for a pause of its own.
    let is_message = |id: &ItemId| matches!(id, ItemId::Message(_));
    if change.changed.iter().any(is_message) {
        api.availability.end_pauses();
    }
    Ok(Json(change))
}

async fn discard(
    State(api): State<QueueApi>,
    JsonBody(selection): JsonBody<QueueSelection>,
) -> ApiResult<Json<QueueChange>> {
    api.wait_for_work(&selection).await?;
    let change = api.apply(selection, requeue::discard, "dropped").await?;
    Ok(Json(change))
}

impl QueueApi {
    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::QUEUE_RETRY, post(retry))
            .route(paths::QUEUE_DROP, post(discard))
            .with_state(self)
    }

    /// Acts on all selected items in one transaction. `done` is the word for the audit trail.
    async fn apply(
        &self,
        selection: QueueSelection,
        action: Action,
        done: &str,
    ) -> Result<QueueChange> {
        let config = self.config.clone();
        let applied = self.store.run(move |db| {
            let desired = config.get();
            let mut change = QueueChange::default();
            for item in select(db, &selection)? {
                match action(db, &desired, &item)? {
                    None => change.changed.push(item.id),
                    Some(refusal) => change.unchanged.push(UnchangedItem {
                        id: item.id,
                        reason: refusal.to_string(),
                    }),
                }
            }
            Ok(change)
        });
        let change = applied.await?;
        let detail = format!("{done} by an operator");
        for id in &change.changed {
            self.store
                .audit("", AuditKind::Command, &id.to_string(), &detail);
        }
        Ok(change)
    }

    /// Waits a little while a turn or a send has any of the selected items.
    async fn wait_for_work(&self, selection: &QueueSelection) -> Result<()> {
        let deadline = Instant::now() + DROP_TIMEOUT;
        loop {
            let selection = selection.clone();
            let desired = self.config.get();
            let is_busy = self.store.run(move |db| is_busy(db, &desired, &selection));
            if !is_busy.await? || Instant::now() >= deadline {
                return Ok(());
            }
            sleep(DROP_CHECK_INTERVAL).await;
        }
    }
}

fn is_busy(db: &Db, desired: &Desired, selection: &QueueSelection) -> Result<bool> {
    for item in select(db, selection)? {
        if requeue::work_in_progress(db, desired, &item)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Fails if any id is not in the queue.
fn select(db: &Db, selection: &QueueSelection) -> Result<Vec<Item>> {
    if selection.all != selection.ids.is_empty() {
        bail!(ApiError::invalid("give either `ids` or `all`"));
    }
    let mut items = db.queue_items()?;
    let known: HashSet<_> = items.iter().map(|item| item.id).collect();
    if let Some(id) = selection.ids.iter().find(|id| !known.contains(id)) {
        bail!(ApiError::not_found(format!(
            "{id} is not in the queue, so nothing was changed; `nonnaclaw queue` lists what is"
        )));
    }
    if selection.all {
        items.retain(|item| selection.include_waiting || item.state == ItemState::SetAside);
    } else {
        items.retain(|item| selection.ids.contains(&item.id));
    }
    Ok(items)
}
