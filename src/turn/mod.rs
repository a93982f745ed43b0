//! Turns: one at a time in each group, under a global cap, each in its group's sandbox.

mod breaker;
mod conclude;
mod job;
mod prompt;
mod queue;
mod turn;
mod warm;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use tokio::{
    sync::{broadcast, oneshot},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use self::warm::Warm;
use crate::{
    domain::{
        names::{ChatId, Name},
        sync::lock,
    },
    mcp::{Bridge, Current, Stream, Supervision},
    sandbox::Runtime,
    store::{Store, journal},
};

pub struct Groups {
    pub runtime: Runtime,
    /// What a terminal shows as it happens.
    pub events: broadcast::Sender<Event>,
    current: Current,
    store: Store,
    with: Supervision,
    turns: Mutex<HashMap<Name, Arc<Turn>>>,
    warm: Mutex<HashMap<Name, Arc<Warm>>>,
    /// Links that a sandbox has been asked to open, by group and name.
    expected: Mutex<HashMap<(Name, String), oneshot::Sender<Stream>>>,
    /// Why each group's last turn failed.
    errors: Mutex<HashMap<Name, String>>,
}

/// A turn in flight.
pub struct Turn {
    pub id: String,
    /// The inbox row that its calls are journalled under.
    pub job: i64,
    pub chat: ChatId,
    pub deadline: Instant,
    /// Cancelled when the turn is over, or to make it so.
    pub over: CancellationToken,
    /// Calls that an earlier try made, and this one has not repeated.
    pub earlier: Mutex<Vec<journal::Entry>>,
}

#[derive(Clone)]
pub enum Event {
    Tool {
        chat: ChatId,
        name: String,
        summary: String,
    },
    /// For the owner, in whatever terminal they are.
    Notice(String),
}

impl Groups {
    pub fn new(current: Current, store: Store, runtime: Runtime, with: Supervision) -> Arc<Self> {
        let (turns, warm, expected, errors) = Default::default();
        Arc::new(Self {
            runtime,
            events: broadcast::Sender::new(64),
            current,
            store,
            with,
            turns,
            warm,
            expected,
            errors,
        })
    }

    pub fn turn(&self, group: &str) -> Option<Arc<Turn>> {
        lock(&self.turns).get(group).cloned()
    }

    /// The name of the group's container, while it has one.
    pub fn container(&self, group: &str) -> Option<String> {
        lock(&self.warm)
            .get(group)
            .filter(|warm| warm.is_alive())
            .map(|warm| warm.container.clone())
    }

    pub fn error(&self, group: &str) -> Option<String> {
        lock(&self.errors).get(group).cloned()
    }

    /// A server that runs inside the group's sandbox.
    pub fn server(&self, group: &str, bridge: &str) -> Option<Arc<Bridge>> {
        lock(&self.warm).get(group)?.servers.get(bridge).cloned()
    }

    /// Where to hand a link that a sandbox opens, if it was asked for.
    pub fn claim_link(&self, group: &Name, link: &str) -> Option<oneshot::Sender<Stream>> {
        lock(&self.expected).remove(&(group.clone(), link.into()))
    }

    fn expect_link(&self, group: &Name, link: &str, give: oneshot::Sender<Stream>) {
        lock(&self.expected).insert((group.clone(), link.into()), give);
    }
}
