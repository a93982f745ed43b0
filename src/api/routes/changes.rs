//! Tells a client that shows the daemon's state when to read it again.

use std::{sync::Arc, time::Duration};

use axum::{Router, extract::State, response::Response, routing::get};
use futures::{future::select_all, stream};
use tokio::{
    sync::{broadcast, watch},
    time::sleep,
};

use super::extract::{QueryParams, event_stream};
use crate::{
    api::{page_types::ChangesQuery, paths},
    domain::names::ChatId,
    store::{Store, Topic},
    turn::activity::{Activity, ActivityFeed, Draft},
};

/// Changes within this time make one event.
const MIN_INTERVAL: Duration = Duration::from_millis(50);

pub struct ChangesApi {
    pub store: Store,
    pub activity: ActivityFeed,
    pub skills_changed: watch::Receiver<()>,
}

struct Watcher {
    signals: Vec<watch::Receiver<()>>,
    activity: broadcast::Receiver<Arc<Activity>>,
    drafts: broadcast::Receiver<Arc<Draft>>,
    /// The chat whose drafts count.
    chat: Option<ChatId>,
}

impl ChangesApi {
    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::CHANGES, get(changes))
            .with_state(Arc::new(self))
    }
}

async fn changes(
    State(api): State<Arc<ChangesApi>>,
    QueryParams(query): QueryParams<ChangesQuery>,
) -> Response {
    let topics = [Topic::Audit, Topic::Inbox, Topic::Outbox, Topic::Tasks];
    let mut signals = Vec::from(topics.map(|topic| api.store.watch(topic)));
    signals.push(api.skills_changed.clone());
    // The first event comes at once, for what changed before the stream was open.
    signals[0].mark_changed();
    let watcher = Watcher {
        signals,
        activity: api.activity.subscribe(),
        drafts: api.activity.subscribe_to_drafts(),
        chat: query.chat.as_deref().map(ChatId::of_page),
    };
    event_stream(stream::unfold(watcher, async |mut watcher| {
        watcher.wait().await;
        Some(((), watcher))
    }))
}

impl Watcher {
    async fn wait(&mut self) {
        let signals = self.signals.iter_mut();
        let signals = signals.map(|signal| Box::pin(signal.changed()));
        tokio::select! {
            _ = select_all(signals) => {}
            _ = self.activity.recv() => {}
            () = next_draft(&mut self.drafts, self.chat.as_ref()) => {}
        }
        sleep(MIN_INTERVAL).await;
        self.signals
            .iter_mut()
            .for_each(watch::Receiver::mark_unchanged);
        self.activity = self.activity.resubscribe();
        self.drafts = self.drafts.resubscribe();
    }
}

async fn next_draft(drafts: &mut broadcast::Receiver<Arc<Draft>>, chat: Option<&ChatId>) {
    while drafts
        .recv()
        .await
        .is_ok_and(|draft| Some(&draft.chat) != chat)
    {}
}
