//! Each group's chat on the web page. It is a terminal whose history is read from the store.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::get,
};

use super::{
    extract::{JsonBody, PathParam, QueryParams},
    groups::find_group,
    terminal_message,
};
use crate::{
    api::{
        error::ApiResult,
        page_types::{CallInProgress, Chat, ChatMessage, Latest, TurnInProgress},
        paths,
        types::{MAX_TERMINAL_BODY_BYTES, TerminalMessage},
    },
    config::live::LiveConfig,
    domain::{
        event::Event,
        names::{ChatId, Name, TERMINAL},
    },
    store::{Store, turns::TimedEvent},
    turn::{active::ActiveTurns, activity::ActivityFeed},
};

const DEFAULT_ENTRIES: u32 = 50;

pub struct ChatApi {
    pub store: Store,
    pub config: LiveConfig,
    pub turns: Arc<ActiveTurns>,
    pub activity: ActivityFeed,
}

type Api = State<Arc<ChatApi>>;

impl ChatApi {
    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::CHAT, get(read).post(write))
            .layer(DefaultBodyLimit::max(MAX_TERMINAL_BODY_BYTES))
            .with_state(Arc::new(self))
    }
}

async fn read(
    State(api): Api,
    PathParam(group): PathParam<Name>,
    QueryParams(latest): QueryParams<Latest>,
) -> ApiResult<Json<Chat>> {
    find_group(&api.config.get(), &group)?;
    let chat = ChatId::of_page(&group);
    let running = api.turns.in_chat(&chat);
    let running = running.map(|turn| (turn.id().clone(), turn.recorder.turn().key));
    let draft = api.activity.latest_draft(&chat);
    let read = api.store.run(move |db| {
        let mut turn = None;
        if let Some((id, key)) = running {
            // If the turn has ended meanwhile, its reply is among the entries.
            turn = calls_in(db.events(key)?).map(|calls| TurnInProgress { id, calls, draft });
        }
        let entries = db.page_chat(&group, latest.limit.unwrap_or(DEFAULT_ENTRIES))?;
        Ok(Chat { entries, turn })
    });
    Ok(Json(read.await?))
}

/// `None` if the turn has ended.
fn calls_in(events: Vec<TimedEvent>) -> Option<Vec<CallInProgress>> {
    let mut calls = BTreeMap::new();
    for timed in events {
        match timed.event {
            Event::Call(call) => {
                let shown = CallInProgress {
                    summary: call.summary(),
                    tool: call.tool,
                    failed: None,
                };
                calls.insert(call.number, shown);
            }
            Event::Result { call, failed, .. } => {
                calls
                    .entry(call)
                    .and_modify(|call| call.failed = Some(failed));
            }
            Event::End(_) => return None,
            _ => {}
        }
    }
    Some(calls.into_values().collect())
}

async fn write(
    State(api): Api,
    PathParam(group): PathParam<Name>,
    JsonBody(ChatMessage { text, files, id }): JsonBody<ChatMessage>,
) -> ApiResult<Json<()>> {
    let desired = api.config.get();
    find_group(&desired, &group)?;
    let chat = ChatId::of_page(&group);
    let message = TerminalMessage { chat, text, files };
    message.check()?;
    let store = &api.store;
    let (kind, message) = terminal_message::prepare(store, &desired, &group, message).await?;
    let stored = store.run(move |db| {
        // The page has shown what the group said unasked, so that no longer waits for a terminal.
        db.take_pieces(&ChatId::new(TERMINAL, &group))?;
        if let Some(id) = id
            && !db.claim_event(&message.chat, &id)?
        {
            return Ok(());
        }
        db.receive(kind, &message).map(drop)
    });
    stored.await?;
    Ok(Json(()))
}
