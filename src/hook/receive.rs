//! Answers `POST /hooks/NAME`.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body as RequestBody, to_bytes},
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header::RETRY_AFTER},
    response::{IntoResponse, Response},
    routing::post,
};
use serde::Serialize;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

use super::{
    events::{self, Event},
    proof::{is_proved, may_be_proved},
};
use crate::{
    channel::Jq,
    config::{desired::Group, live::LiveConfig},
    domain::{
        audit::AuditKind,
        names::{Name, task_of_hook},
        redact,
        sync::lock,
        text::clip,
    },
    store::{
        Db, Store,
        inbox::{Body, Kind, Message},
    },
};

const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_TEXT_BYTES: usize = 32 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// A body is read before it is known who sent it, so this bounds the memory that strangers can take.
const MAX_OPEN_BODIES: usize = 64;

const RATE_WINDOW: Duration = Duration::from_mins(1);
const MAX_EVENTS_IN_WINDOW: usize = 30;
const MAX_WAITING_EVENTS: u32 = 100;

pub struct Hooks {
    store: Store,
    config: LiveConfig,
    jq: Jq,
    open_bodies: Semaphore,
    /// When each hook took its latest events.
    recent: Mutex<HashMap<Name, VecDeque<Instant>>>,
    /// When the audit trail was last told of a body that each hook could not read.
    too_large_audited_at: Mutex<HashMap<Name, Instant>>,
}

#[derive(Default, Serialize)]
struct Receipt {
    accepted: usize,
    duplicates: usize,
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    /// A hook that does not exist looks the same.
    #[error("this needs the hook's token or signature")]
    NotProved,
    #[error("the body must have at most 1 MiB, and arrive within 10 seconds")]
    TooLarge,
    #[error("{0:#}")]
    Unreadable(anyhow::Error),
    #[error("a hook takes at most {MAX_EVENTS_IN_WINDOW} events a minute")]
    TooFast,
    #[error("{MAX_WAITING_EVENTS} events of this hook are waiting already")]
    TooManyWaiting,
    #[error("the event could not be stored")]
    NotStored,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let text = format!("{}\n", redact::text(&self.to_string()));
        let try_later = [(RETRY_AFTER, RATE_WINDOW.as_secs())];
        match self {
            Self::NotProved => (StatusCode::UNAUTHORIZED, text).into_response(),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, text).into_response(),
            Self::Unreadable(_) => (StatusCode::UNPROCESSABLE_ENTITY, text).into_response(),
            Self::TooFast | Self::TooManyWaiting => {
                (StatusCode::TOO_MANY_REQUESTS, try_later, text).into_response()
            }
            Self::NotStored => (StatusCode::SERVICE_UNAVAILABLE, try_later, text).into_response(),
        }
    }
}

impl Hooks {
    pub fn new(store: Store, config: LiveConfig) -> Self {
        Self {
            store,
            config,
            jq: Jq::default(),
            open_bodies: Semaphore::new(MAX_OPEN_BODIES),
            recent: Mutex::default(),
            too_large_audited_at: Mutex::default(),
        }
    }

    pub fn routes(self) -> Router {
        Router::new()
            .route("/hooks/{name}", post(receive))
            .with_state(Arc::new(self))
    }

    /// Stores all of a request's new events, or none.
    async fn take(self: Arc<Self>, name: Name, events: Vec<Event>) -> Result<Receipt, Refusal> {
        let stored = self.store.clone().run(move |db| {
            // The config is read here, so that no reload comes between it and the rows.
            let desired = self.config.get();
            let group = desired.group_of_hook(&name).ok_or(Refusal::NotProved)?;
            let receipt = store_events(db, group, &name, events)?;
            self.count_against_rate(&name, receipt.accepted)?;
            Ok(receipt)
        });
        let stored = stored.await;
        stored.map_err(|error| error.downcast().unwrap_or(Refusal::NotStored))
    }

    /// A stranger may have sent the request, so a hook gets one such entry in each [`RATE_WINDOW`].
    fn audit_too_large(&self, name: &str, headers: &HeaderMap) {
        let desired = self.config.get();
        let Some(group) = desired.group_of_hook(name) else {
            return;
        };
        let Some((name, hook)) = group.hooks.get_key_value(name) else {
            return;
        };
        let mut audited_at = lock(&self.too_large_audited_at);
        audited_at.retain(|_, time| time.elapsed() < RATE_WINDOW);
        if audited_at.contains_key(name) || !may_be_proved(hook, headers) {
            return;
        }
        audited_at.insert(name.clone(), Instant::now());
        let subject = task_of_hook(name);
        let detail = Refusal::TooLarge.to_string();
        self.store
            .audit(&group.name, AuditKind::Refusal, &subject, &detail);
    }

    fn count_against_rate(&self, name: &Name, count: usize) -> Result<(), Refusal> {
        let mut recent = lock(&self.recent);
        let times = recent.entry(name.clone()).or_default();
        times.retain(|time| time.elapsed() < RATE_WINDOW);
        if times.len() + count > MAX_EVENTS_IN_WINDOW {
            return Err(Refusal::TooFast);
        }
        times.extend(std::iter::repeat_n(Instant::now(), count));
        Ok(())
    }
}

async fn receive(
    State(hooks): State<Arc<Hooks>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: RequestBody,
) -> Result<(StatusCode, Json<Receipt>), Refusal> {
    let _permit = hooks.open_bodies.acquire().await;
    let body = timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await;
    let Ok(Ok(body)) = body else {
        hooks.audit_too_large(&name, &headers);
        return Err(Refusal::TooLarge);
    };
    let desired = hooks.config.get();
    let group = desired.group_of_hook(&name).ok_or(Refusal::NotProved)?;
    let (name, hook) = group
        .hooks
        .get_key_value(name.as_str())
        .filter(|(_, hook)| is_proved(hook, &headers, &body))
        .ok_or(Refusal::NotProved)?;

    let zone = &desired.settings.zone;
    let outcome = match events::read(&hooks.jq, hook, &headers, &body, zone).await {
        Ok(events) => hooks.clone().take(name.clone(), events).await,
        Err(error) => Err(Refusal::Unreadable(error)),
    };
    let (kind, detail) = match &outcome {
        Ok(Receipt {
            accepted,
            duplicates,
        }) => (
            AuditKind::Message,
            format!("{accepted} new event(s), and {duplicates} known"),
        ),
        // The error of a filter may quote the body.
        Err(Refusal::Unreadable(_)) => (
            AuditKind::Refusal,
            "a request is unreadable; the answer to it says why".into(),
        ),
        Err(refusal) => (AuditKind::Refusal, refusal.to_string()),
    };
    let subject = task_of_hook(name);
    hooks.store.audit(&group.name, kind, &subject, &detail);
    Ok((StatusCode::ACCEPTED, Json(outcome?)))
}

fn store_events(
    db: &Db,
    group: &Group,
    name: &Name,
    events: Vec<Event>,
) -> anyhow::Result<Receipt> {
    let task = task_of_hook(name);
    let mut receipt = Receipt::default();
    for event in events {
        if let Some(id) = &event.id
            && !db.claim_event(name, id)?
        {
            receipt.duplicates += 1;
            continue;
        }
        if db.count_waiting_events(&task)? >= MAX_WAITING_EVENTS {
            return Err(Refusal::TooManyWaiting.into());
        }
        let message = Message {
            group: group.name.clone(),
            chat: group.home_chat(),
            task: Some(task.clone()),
            sender: String::new(),
            time: db.now(),
            body: Body {
                text: clip(&redact::text(&event.text), MAX_TEXT_BYTES),
                hook_prompt: Some(group.hooks[name].prompt.clone()),
                // A stranger's text stays out of the conversation, and does not see it.
                isolated: true,
                ..Body::default()
            },
        };
        db.receive(Kind::Turn, &message)?;
        receipt.accepted += 1;
    }
    Ok(receipt)
}
