//! The loop that shows a skill's chats that their messages are seen, and that an answer is coming.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Result;
use futures::future::OptionFuture;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};

use super::sign_errors::SignErrors;
use crate::{
    channel::{
        mapping::signs::{self, Sign},
        source::ClientSource,
    },
    domain::names::{ChatId, Name},
    store::{Db, Store, Topic, inbox::InboxRow, queue::ItemId},
};

const MAX_CONCURRENT_CALLS: usize = 16;

pub struct Presence {
    skill: Name,
    source: Arc<dyn ClientSource>,
    store: Store,
    /// The chats that are shown typing, each with the time of its next call.
    typing: HashMap<ChatId, Instant>,
    calls: JoinSet<(ChatId, Result<()>)>,
    errors: SignErrors,
}

impl Presence {
    pub fn new(skill: Name, source: Arc<dyn ClientSource>, store: Store) -> Self {
        Self {
            skill,
            source,
            store,
            typing: HashMap::new(),
            calls: JoinSet::new(),
            errors: SignErrors::default(),
        }
    }

    /// Never returns.
    pub async fn run(mut self) {
        let mut inbox = self.store.watch(Topic::Inbox);
        let mut turns = self.store.watch(Topic::Progress);
        loop {
            let next_typing = self.start_calls().await;
            tokio::select! {
                _ = inbox.changed() => {}
                _ = turns.changed() => {}
                Some(()) = OptionFuture::from(next_typing.map(sleep_until)) => {}
                Some(ended) = self.calls.join_next() => {
                    if let Ok((chat, Err(error))) = ended {
                        self.errors.report(&self.store, &self.source.desired(), &chat, &error);
                    }
                }
            }
        }
    }

    /// Returns when to call this again.
    async fn start_calls(&mut self) -> Option<Instant> {
        let desired = self.source.desired();
        let outbound = desired.channels.get(&self.skill)?.outbound.as_ref()?;
        if outbound.seen.is_some() {
            self.show_seen().await;
        }
        self.show_typing(outbound.typing.as_ref()?.every.0).await;
        let has_room = self.calls.len() < MAX_CONCURRENT_CALLS;
        self.typing.values().min().copied().filter(|_| has_room)
    }

    async fn show_seen(&mut self) {
        let skill = self.skill.clone();
        let limit = (MAX_CONCURRENT_CALLS - self.calls.len()) as u32;
        let rows = self
            .store
            .run_unsynced(move |db| db.take_messages_to_receipt(&skill, limit));
        // After a failure of the store, its next change tries again.
        for row in rows.await.unwrap_or_default() {
            self.start_call(Sign::Seen, row);
        }
    }

    async fn show_typing(&mut self, every: Duration) {
        let skill = self.skill.clone();
        let rows = self
            .store
            .run_unsynced(move |db| messages_being_answered(db, &skill));
        let mut rows = rows.await.unwrap_or_default();
        let desired = self.source.desired();
        rows.retain(|row| desired.group_of(&row.message.chat).is_some());

        let now = Instant::now();
        let mut typing = HashMap::new();
        for row in rows {
            let chat = row.message.chat.clone();
            let mut due = self.typing.get(&chat).copied().unwrap_or(now);
            if due <= now && self.calls.len() < MAX_CONCURRENT_CALLS {
                self.start_call(Sign::Typing, row);
                due = now + every;
            }
            typing.insert(chat, due);
        }
        self.typing = typing;
    }

    fn start_call(&mut self, sign: Sign, row: InboxRow) {
        let Some(client) = self.source.client() else {
            return;
        };
        self.calls.spawn(async move {
            let message = row.message;
            let shown = signs::show(&client, sign, &message.chat, message.body.reply.as_deref());
            let outcome = shown.await;
            (message.chat, outcome)
        });
    }
}

/// The oldest waiting message of each chat, unless it is known that its answer will take long.
fn messages_being_answered(db: &Db, skill: &str) -> Result<Vec<InboxRow>> {
    let mut rows = Vec::new();
    for row in db.oldest_waiting_messages(skill)? {
        let is_deferred = row.deferral.chat_was_told || row.deferral.not_before > Some(db.now());
        if !is_deferred || db.is_in_progress(ItemId::Message(row.id))? {
            rows.push(row);
        }
    }
    Ok(rows)
}
