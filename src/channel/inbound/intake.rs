//! Takes mapped items into the store. It classifies them, commits them together with the feed's
//! position, and only then acknowledges them.

use std::{
    mem,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use jiff::Timestamp;
use tokio::{sync::Notify, time::Instant};

use super::{
    admit::{Fate, is_allowed_sender},
    classify::{Class, Classified, classify},
    commit::PollCommit,
    context::{Phase, PollContext},
    passed_over::{PassedOver, Reason},
    position::{newest_cursor, newest_time, oldest_first},
    summary::{PollOutcome, PollSummary},
};
use crate::{
    channel::{
        feed::Feed,
        mapping::{client::ChannelClient, item::Item},
        source::ClientSource,
    },
    domain::{audit::AuditKind, names::ChatId, sync::lock, time::TimeExt},
    policy::jq::vars,
    store::{
        Store,
        chats::{Ack, FeedPosition},
        inbox::Kind,
    },
};

/// The most problems that are kept for the next report of the feed's status.
const MAX_LATER_PROBLEMS: usize = 10;

pub struct Intake<'a> {
    pub feed: &'a Feed,
    pub source: &'a Arc<dyn ClientSource>,
    pub store: &'a Store,
    pub passed_over: PassedOver,
    /// Tells `completion` that there is a message for it.
    pub incomplete_added: Notify,
    /// What has gone wrong outside an ordinary poll.
    later_problems: Mutex<Vec<String>>,
    last_clock_reading: Mutex<Option<ClockReading>>,
}

struct ClockReading {
    time: Timestamp,
    taken: Instant,
}

impl<'a> Intake<'a> {
    pub fn new(feed: &'a Feed, source: &'a Arc<dyn ClientSource>, store: &'a Store) -> Self {
        Self {
            feed,
            source,
            store,
            passed_over: PassedOver::default(),
            incomplete_added: Notify::new(),
            later_problems: Mutex::default(),
            last_clock_reading: Mutex::default(),
        }
    }

    /// `items` are in the server's order, from old to new. `previous` is the position before them.
    pub async fn take(
        &self,
        client: &ChannelClient,
        items: Vec<Item>,
        context: PollContext,
        previous: FeedPosition,
    ) -> PollOutcome {
        // The clock may have been set back while the server held the poll.
        self.correct_future_times().await;
        let now = self.store.clock().now();
        let items = oldest_first(items);
        let cursor = newest_cursor(&items, now).or(previous.cursor.as_deref());
        let cursor = cursor.map(String::from);
        let page = Arc::new(classify(self.store, client, items, context).await);
        let summary = PollSummary::of(&page.messages, cursor != previous.cursor, &context);
        let newest = newest_time(&page.messages, context.started_at).max(previous.newest);
        let position = FeedPosition {
            cursor,
            newest: newest.min(Some(now)),
        };

        let reading_history = context.phase != Phase::Live;
        let fates = if summary.known < summary.listed || reading_history || position != previous {
            let history_ends = reading_history && summary.caught_up;
            let commit = PollCommit {
                feed_key: self.feed.key.clone(),
                position,
                history_ended_at: history_ends.then_some(context.started_at),
                page: page.clone(),
            };
            let source = self.source.clone();
            // The config is read inside the transaction. Otherwise a reload could reroute the inbox
            // after the config was read, and before these rows are written.
            self.store
                .run_with_retry(move |db| commit.write(db, &source.desired()))
                .await
        } else {
            vec![Fate::Ignored; page.messages.len()]
        };
        for (message, fate) in page.messages.iter().zip(&fates) {
            self.report(message, *fate);
        }

        let mut problems = Vec::new();
        for (message, fate) in page.messages.iter().zip(&fates) {
            // A server may delete what is acknowledged, so an incomplete message must wait.
            if *fate != Fate::Incomplete
                && let Err(error) = self.acknowledge(client, message).await
            {
                problems.push(format!("{error:#}"));
            }
        }
        PollOutcome {
            summary,
            stored: fates.iter().filter(|fate| fate.is_kept()).count(),
            problems,
        }
    }

    /// At the start, and whenever the clock has been set back, corrects the stored times that lie
    /// in the future.
    pub async fn correct_future_times(&self) {
        let now = self.store.clock().now();
        let reading = ClockReading {
            time: now,
            taken: Instant::now(),
        };
        let last_reading = lock(&self.last_clock_reading).replace(reading);
        let time = match last_reading {
            None => now,
            // A message that came since the last reading is still to be read.
            Some(last) if now < last.time => now.minus(last.taken.elapsed()),
            Some(_) => return,
        };
        let feed = self.feed.key.clone();
        self.store
            .run_with_retry(move |db| db.correct_future_times(&feed, time))
            .await;
    }

    pub fn add_later_problems(&self, problems: impl IntoIterator<Item = String>) {
        let mut kept = lock(&self.later_problems);
        kept.extend(problems);
        kept.truncate(MAX_LATER_PROBLEMS);
    }

    pub fn take_later_problems(&self) -> Vec<String> {
        mem::take(&mut lock(&self.later_problems))
    }

    /// Tells the audit trail, or `completion`, what has been done with a message.
    pub fn report(&self, message: &Classified, fate: Fate) {
        let role = match fate {
            Fate::Ignored => return,
            Fate::Incomplete => return self.incomplete_added.notify_one(),
            Fate::PassedOver(reason) => return self.count_passed_over(message, reason),
            Fate::Stored(Kind::Turn) => "starts a turn",
            Fate::Stored(Kind::Context) => "kept as context",
            Fate::Stored(Kind::Command) => "a command",
            Fate::Unheard => "kept as context, since its voice note was not transcribed",
            Fate::PossibleEcho => "kept as context, since it may be the echo of a reply",
        };
        let desired = self.source.desired();
        let group = desired.group_of(&message.chat);
        let group_name = group.map_or("", |group| &group.name);
        let sender = message.item.sender();
        let mut detail = format!("from {sender}: {role}");
        let is_unlisted = !sender.is_empty()
            && group.is_some_and(|group| !is_allowed_sender(group, &message.chat, &sender));
        if is_unlisted && fate == Fate::Stored(Kind::Context) {
            let id = ChatId::new(message.chat.skill(), &sender);
            detail += &format!(", since {id} is not in `senders`");
        }
        self.store
            .audit(group_name, AuditKind::Message, &message.chat, &detail);
    }

    fn count_passed_over(&self, message: &Classified, reason: Reason) {
        let chat = &message.chat;
        let desired = self.source.desired();
        let Some(group) = desired.group_of(chat) else {
            return;
        };
        if reason == Reason::UnlistedSender {
            let sender = message.item.sender();
            self.passed_over.count_unlisted(&group.name, chat, &sender);
        } else {
            self.passed_over.count(&group.name, chat, reason);
        }
    }

    /// Calls `inbound.ack` for a message, if there is such a call and it is due.
    pub async fn acknowledge(&self, client: &ChannelClient, message: &Classified) -> Result<()> {
        let inbound = client.inbound()?;
        let is_due = match message.class {
            Class::New => true,
            Class::Known(ack) => ack == Ack::Due,
            Class::History | Class::Undeclared => inbound.ack_ignored,
        };
        let Some(call) = inbound.ack.as_ref().filter(|_| is_due) else {
            return Ok(());
        };
        let vars = client.vars(vars::MESSAGE, Some(&message.chat), &[&message.item.json()]);
        client.perform("inbound.ack", call, &vars).await?;

        if let Some(key) = message.key.clone() {
            let chat = message.chat.clone();
            let time = message.item.time;
            let write = self
                .store
                .run(move |db| db.mark_seen(&chat, &key, time, Ack::NotDue, None));
            // The write is queued, and is not awaited. If it is lost, the message is only
            // acknowledged once more.
            drop(write);
        }
        Ok(())
    }
}
