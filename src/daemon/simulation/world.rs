//! All that is outside the daemon, and so outlives a crash.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
};

use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::Notify;

use super::history::{ChatFault, MessageKind};
use crate::{
    config::desired::Model,
    domain::{clock::Clock, sync::lock},
    wire::cause::Cause,
};

/// Starts the line of a reply that lists the labels of what it answers.
pub const REPLY_PREFIX: &str = "re: ";

/// What the model's server says in each error.
pub const PROVIDER_TEXT: &str = "words of the provider";

#[derive(Default)]
pub struct World {
    /// Each message, reminder and run of the routine, in the order in which they came to be.
    pub requests: Vec<Request>,
    /// What the chat service holds.
    pub posts: Vec<Post>,
    /// The labels in the replies that the service has refused for good.
    pub refused: BTreeSet<String>,
    pub effects: Vec<Effect>,
    /// When the last turn for each label began.
    pub last_tried: BTreeMap<String, Timestamp>,
    pub model_outage: Option<ModelOutage>,
    /// The last one that the daemon was given. A reload lifts it.
    pub retry_after: Option<RetryAfter>,
    pub chat_outage: Option<ChatOutage>,
    pub loses_next_answer: bool,
    /// The time by which each fault so far is over, and each reminder is due.
    pub calm_from: Timestamp,
    /// What was seen to go wrong while the history ran.
    pub violations: Vec<String>,
    /// For whoever reads a failure.
    pub story: Vec<String>,
}

/// Something that is owed one answer.
pub struct Request {
    /// One word that no other request has.
    pub label: String,
    pub room: String,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Message { kind: MessageKind, is_skewed: bool },
    Schedule { due: Timestamp },
}

/// A message as the chat service lists it.
#[derive(Serialize)]
pub struct Post {
    pub id: usize,
    pub cursor: usize,
    pub chat: String,
    pub sender: String,
    pub text: String,
    pub time: Timestamp,
    pub own: bool,
}

pub struct Effect {
    pub label: String,
    /// The chat of the turn that made it.
    pub room: String,
}

pub struct ModelOutage {
    pub cause: Cause,
    pub until: Timestamp,
    pub has_retry_after: bool,
    /// The model as it was configured when the outage began.
    pub model: Arc<Model>,
}

pub struct RetryAfter {
    pub model: Arc<Model>,
    pub until: Timestamp,
}

pub struct ChatOutage {
    pub fault: ChatFault,
    pub until: Timestamp,
}

/// The world, for as long as one daemon runs.
#[derive(Clone)]
pub struct Outside {
    world: Arc<Mutex<World>>,
    pub clock: Clock,
    /// Wakes its waiters at each post and each effect.
    pub changed: Arc<Notify>,
}

impl Outside {
    pub fn new(world: Arc<Mutex<World>>, clock: Clock) -> Self {
        Self {
            world,
            clock,
            changed: Arc::default(),
        }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        lock(&self.world)
    }

    pub fn narrate(&self, event: String) {
        let line = format!("{:.3} {event}", self.clock.now());
        self.world().story.push(line);
    }

    /// Without a sender, the post is the assistant's.
    pub fn post(&self, room: &str, sender: Option<&str>, text: &str, time: Timestamp) {
        self.narrate(format!("  {room} shows {text:?}"));
        let mut world = self.world();
        let id = world.posts.len() + 1;
        world.posts.push(Post {
            id,
            cursor: id,
            chat: room.into(),
            sender: sender.unwrap_or("assistant").into(),
            text: text.into(),
            time,
            own: sender.is_none(),
        });
        self.changed.notify_waiters();
    }
}

impl World {
    pub fn has_kind(&self, label: &str, wanted: MessageKind) -> bool {
        self.requests.iter().any(|request| {
            request.label == label
                && matches!(request.origin, Origin::Message { kind, .. } if kind == wanted)
        })
    }
}

/// The labels that a text answers. A notice has none.
pub fn labels_in(text: &str) -> Vec<&str> {
    let lines = text.lines();
    let lists = lines.filter_map(|line| line.strip_prefix(REPLY_PREFIX));
    lists.flat_map(str::split_whitespace).collect()
}
