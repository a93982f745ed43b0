//! A terminal as a chat. Its input and its replies are rows like those of any other chat.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    response::Response,
    routing::get,
};
use futures::{StreamExt, future::OptionFuture, stream};
use tokio::sync::{broadcast, mpsc, watch};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::{
    extract::{JsonBody, QueryParams, event_stream},
    terminal_message,
};
use crate::{
    api::{
        error::{ApiError, ApiResult},
        paths,
        types::{Greeting, MAX_TERMINAL_BODY_BYTES, OpenTerminal, TerminalEvent, TerminalMessage},
    },
    config::{desired::Desired, live::LiveConfig},
    domain::{
        event::Event,
        ids::{MessageId, random_id},
        names::{ChatId, Name, TERMINAL},
        sync::lock,
        text::clip,
    },
    store::{Db, Store, Topic},
    turn::{
        activity::{Activity, ActivityFeed, Draft},
        approvals::Approvals,
    },
};

const MAX_QUEUED_MESSAGES: usize = 64;
const MAX_GROUPS_NAMED: usize = 20;
const MAX_TOOL_NAME: usize = 200;

pub struct TerminalApi {
    store: Store,
    config: LiveConfig,
    approvals: Arc<Approvals>,
    activity: ActivityFeed,
    /// Has a token for each terminal that is open.
    tracker: TaskTracker,
    open: OpenTerminals,
}

type OpenTerminals = Arc<Mutex<HashMap<ChatId, TerminalInput>>>;

/// Where the messages for an open terminal go.
#[derive(Clone)]
struct TerminalInput {
    group: Name,
    received: mpsc::Sender<MessageId>,
}

/// The state behind one terminal's stream of events.
struct Terminal {
    store: Store,
    config: LiveConfig,
    group: Name,
    chat: ChatId,
    /// The chats whose replies it shows.
    shown_chats: Vec<ChatId>,
    /// Absent unless the terminal has asked for them.
    missed: Option<MissedReplies>,
    /// Absent unless the terminal has asked for them.
    drafts: Option<broadcast::Receiver<Arc<Draft>>>,
    received: mpsc::Receiver<MessageId>,
    /// The messages that have not been dealt with, oldest first.
    unanswered: VecDeque<MessageId>,
    activity: broadcast::Receiver<Arc<Activity>>,
    inbox: watch::Receiver<()>,
    outbox: watch::Receiver<()>,
    group_is_gone: bool,
    _token: TaskTrackerToken,
}

/// Finds the replies to a group's terminals that have closed.
#[derive(Clone)]
struct MissedReplies {
    /// What the chat of each of the group's terminals starts with.
    prefix: ChatId,
    open: OpenTerminals,
    interactive: bool,
}

impl MissedReplies {
    /// A script may leave without reading on once its messages are answered, so it gets these only
    /// while it `awaits_answer`.
    fn take(&self, db: &Db, awaits_answer: bool) -> anyhow::Result<Vec<TerminalEvent>> {
        let mut events = Vec::new();
        if !self.interactive && !awaits_answer {
            return Ok(events);
        }
        for chat in db.chats_with_pieces(&self.prefix)? {
            let input = lock(&self.open).get(&chat).cloned();
            if input.is_none_or(|input| input.received.is_closed()) {
                events.extend(
                    db.take_pieces(&chat)?
                        .into_iter()
                        .map(TerminalEvent::Missed),
                );
            }
        }
        Ok(events)
    }
}

impl TerminalApi {
    /// `tracker` counts the terminals that are open.
    pub fn new(
        store: Store,
        config: LiveConfig,
        approvals: Arc<Approvals>,
        activity: ActivityFeed,
        tracker: TaskTracker,
    ) -> Self {
        Self {
            store,
            config,
            approvals,
            activity,
            tracker,
            open: Arc::default(),
        }
    }

    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::TERMINAL, get(open).post(receive))
            .layer(DefaultBodyLimit::max(MAX_TERMINAL_BODY_BYTES))
            .with_state(Arc::new(self))
    }
}

async fn open(
    State(api): State<Arc<TerminalApi>>,
    QueryParams(options): QueryParams<OpenTerminal>,
) -> ApiResult<Response> {
    let desired = api.config.get();
    let group = choose_group(&desired, options.group)?;
    let chat = ChatId::new(TERMINAL, &format!("{group}/{}", random_id()));
    let (sender, received) = mpsc::channel(MAX_QUEUED_MESSAGES);
    let mut open = lock(&api.open);
    open.retain(|_, input| !input.received.is_closed());
    open.insert(
        chat.clone(),
        TerminalInput {
            group: group.clone(),
            received: sender,
        },
    );

    // A group with no chats speaks in a chat that has its own name.
    let groups_own_chat = options.interactive.then(|| ChatId::new(TERMINAL, &group));
    let mut terminal = Terminal {
        store: api.store.clone(),
        config: api.config.clone(),
        group: group.clone(),
        chat: chat.clone(),
        shown_chats: groups_own_chat.into_iter().chain([chat.clone()]).collect(),
        missed: options.missed.then(|| MissedReplies {
            prefix: ChatId::new(TERMINAL, &format!("{group}/")),
            open: api.open.clone(),
            interactive: options.interactive,
        }),
        drafts: options.drafts.then(|| api.activity.subscribe_to_drafts()),
        received,
        unanswered: VecDeque::new(),
        activity: api.activity.subscribe(),
        inbox: api.store.watch(Topic::Inbox),
        outbox: api.store.watch(Topic::Outbox),
        group_is_gone: false,
        _token: api.tracker.token(),
    };
    // Replies may be waiting already.
    terminal.outbox.mark_changed();
    let greeting = Greeting {
        assistant: desired.settings.name.clone(),
        group,
        chat,
    };
    let mut first_events = vec![TerminalEvent::Opened(greeting)];
    first_events.extend(
        api.approvals
            .waiting()
            .iter()
            .map(|request| TerminalEvent::Notice(request.text())),
    );
    let later_events = stream::unfold(terminal, async |mut terminal| {
        Some((stream::iter(terminal.next_events().await?), terminal))
    });
    Ok(event_stream(
        stream::iter(first_events).chain(later_events.flatten()),
    ))
}

/// By default the admin group, or else the first.
fn choose_group(desired: &Desired, named: Option<Name>) -> ApiResult<Name> {
    let Some(name) = named else {
        let group = desired.groups.values().min_by_key(|group| !group.admin);
        let name = group.map(|group| group.name.clone());
        return name
            .ok_or_else(|| ApiError::not_found("the config has no group; add `[groups.main]`"));
    };
    if desired.groups.contains_key(&name) {
        return Ok(name);
    }
    let names: Vec<&str> = desired
        .groups
        .keys()
        .take(MAX_GROUPS_NAMED)
        .map(|name| &**name)
        .collect();
    Err(ApiError::not_found(format!(
        "there is no group `{name}`; there are: {}",
        names.join(", ")
    )))
}

async fn receive(
    State(api): State<Arc<TerminalApi>>,
    JsonBody(sent): JsonBody<TerminalMessage>,
) -> ApiResult<Json<()>> {
    sent.check()?;
    let not_open = || ApiError::not_found("that terminal is not open");
    let input = lock(&api.open)
        .get(&sent.chat)
        .cloned()
        .ok_or_else(not_open)?;
    let place_in_queue = input.received.reserve().await.map_err(|_| not_open())?;
    let desired = api.config.get();
    let (kind, message) =
        terminal_message::prepare(&api.store, &desired, &input.group, sent).await?;
    let id = api.store.run(move |db| db.receive(kind, &message)).await?;
    place_in_queue.send(id);
    Ok(Json(()))
}

impl Terminal {
    /// Waits for something to happen, and returns what the terminal is to show of it, which may be
    /// nothing. `None` when the terminal is to close.
    async fn next_events(&mut self) -> Option<Vec<TerminalEvent>> {
        if self.group_is_gone {
            return None;
        }
        let group = self.group.clone();
        tokio::select! {
            // A turn's calls are shown before its reply.
            biased;
            activity = self.activity.recv() => return Some(self.read_activity(activity.ok())),
            Some(draft) = OptionFuture::from(self.drafts.as_mut().map(|drafts| drafts.recv())) => {
                return Some(Vec::from_iter(self.newest_draft(draft.ok())));
            }
            Some(id) = self.received.recv() => self.unanswered.push_back(id),
            _ = self.inbox.changed() => {}
            _ = self.outbox.changed() => {}
            () = self.config.wait_until(|desired| !desired.groups.contains_key(&group)) => {
                self.group_is_gone = true;
                let error = Some(format!("the group `{group}` has left the config"));
                return Some(vec![TerminalEvent::Done { error }]);
            }
        }
        let news = self.read_store().await;
        // What a turn did while the store was being read must not come after its reply.
        let mut events = self.read_activity(None);
        events.extend(self.newest_draft(None));
        events.extend(news);
        Some(events)
    }

    /// The events for `first` and for all activity that waits.
    fn read_activity(&mut self, first: Option<Arc<Activity>>) -> Vec<TerminalEvent> {
        let all = first.into_iter().chain(take_waiting(&mut self.activity));
        all.filter_map(|activity| event_for(&self.chat, &activity))
            .collect()
    }

    /// The newest draft for this terminal, of `first` and those that wait.
    fn newest_draft(&mut self, first: Option<Arc<Draft>>) -> Option<TerminalEvent> {
        let all = first.into_iter().chain(take_waiting(self.drafts.as_mut()?));
        let newest = all.filter(|draft| draft.chat == self.chat).last()?;
        Some(TerminalEvent::Draft(newest.text.clone()))
    }

    async fn read_store(&mut self) -> Vec<TerminalEvent> {
        self.inbox.mark_unchanged();
        self.outbox.mark_unchanged();
        let chats = self.shown_chats.clone();
        let unanswered = self.unanswered.clone();
        let missed = self.missed.clone();
        // After a failure the rows are still there, and the next change has them read again.
        let events = self
            .store
            .run(move |db| take_news(db, missed.as_ref(), &chats, &unanswered))
            .await
            .unwrap_or_default();
        let answered = events
            .iter()
            .filter(|event| matches!(event, TerminalEvent::Done { .. }))
            .count();
        self.unanswered.drain(..answered);
        events
    }
}

fn take_waiting<T: Clone>(receiver: &mut broadcast::Receiver<T>) -> impl Iterator<Item = T> {
    (0..receiver.len()).filter_map(|_| receiver.try_recv().ok())
}

/// The replies that wait, and then the end of each message that has been dealt with, in order.
fn take_news(
    db: &Db,
    missed: Option<&MissedReplies>,
    chats: &[ChatId],
    unanswered: &VecDeque<MessageId>,
) -> anyhow::Result<Vec<TerminalEvent>> {
    let mut events = Vec::new();
    if let Some(missed) = missed {
        events = missed.take(db, !unanswered.is_empty())?;
    }
    for chat in chats {
        events.extend(db.take_pieces(chat)?.into_iter().map(TerminalEvent::Say));
    }
    for id in unanswered {
        let Some(handled) = db.handled(*id)? else {
            break;
        };
        if handled.error.is_some() {
            db.mark_shown(*id)?;
        }
        events.push(TerminalEvent::Done {
            error: handled.error,
        });
    }
    Ok(events)
}

fn event_for(own_chat: &ChatId, activity: &Activity) -> Option<TerminalEvent> {
    match activity {
        Activity::Approval(request) => Some(TerminalEvent::Notice(request.text())),
        Activity::Turn { chat, event, .. } => match &event.event {
            Event::Call(call) if chat == own_chat => Some(TerminalEvent::Tool {
                name: clip(&call.tool, MAX_TOOL_NAME),
                summary: call.summary(),
            }),
            _ => None,
        },
    }
}
