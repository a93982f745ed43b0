//! Takes mapped items into the store. It classifies them, completes the new ones, commits them
//! together with the feed's position, and only then acknowledges them.

use std::sync::Arc;

use super::{
    admit::may_admit,
    classify::{Class, Classified, ClassifiedPage, classify},
    commit::Commit,
    context::{Phase, PollContext},
    position::{newest_cursor, newest_time, oldest_first},
    summary::{PollOutcome, PollSummary},
};
use crate::{
    channel::{
        mapping::{attachment::attach, client::ChannelClient, item::Item, lookup::add_detail},
        source::ClientSource,
    },
    domain::audit::AuditKind,
    policy::jq::vars,
    store::{
        Store,
        chats::{Ack, FeedPosition},
    },
};

#[derive(Clone, Copy)]
pub struct Intake<'a> {
    pub feed_key: &'a str,
    pub source: &'a Arc<dyn ClientSource>,
    pub store: &'a Store,
}

/// A part of a message that could not be fetched.
struct MissingPart {
    what: &'static str,
    error: anyhow::Error,
}

impl Intake<'_> {
    /// `items` are in the server's order, from old to new. `previous` is the position before them.
    pub async fn take(
        &self,
        client: &ChannelClient,
        items: Vec<Item>,
        context: PollContext,
        previous: FeedPosition,
    ) -> PollOutcome {
        let items = oldest_first(items);
        let cursor = newest_cursor(&items).or(previous.cursor.as_deref());
        let cursor = cursor.map(String::from);
        let mut batch = classify(self.store, items, context).await;
        let summary = PollSummary::of(&batch.messages, cursor != previous.cursor, &context);
        let position = FeedPosition {
            cursor,
            newest: newest_time(&batch.messages, context.started_at).max(previous.newest),
        };

        let mut problems = Vec::new();
        for message in &mut batch.messages {
            if message.class == Class::New {
                self.complete(client, message, &mut problems).await;
            }
        }

        let batch = Arc::new(batch);
        let reading_history = context.phase != Phase::Live;
        let mut stored = 0;
        if summary.known < summary.listed || reading_history || position != previous {
            let history_ends = reading_history && summary.caught_up;
            let commit = Commit {
                feed_key: self.feed_key.to_owned(),
                position,
                history_ended_at: history_ends.then_some(context.started_at),
                batch: batch.clone(),
                last_polled_at: context.last_polled_at,
            };
            stored = self.commit(commit).await;
        }
        if !reading_history {
            self.audit_unexpected_history(&batch);
        }
        self.acknowledge(client, &batch, &mut problems).await;
        PollOutcome {
            summary,
            stored,
            problems,
        }
    }

    /// Fetches a message's body and files. If one cannot be had, the message is still delivered,
    /// and says what is missing.
    async fn complete(
        &self,
        client: &ChannelClient,
        message: &mut Classified,
        problems: &mut Vec<String>,
    ) {
        let chat = &message.chat;
        let item = &mut message.item;
        let Some(group) = self.source.desired().group_of(chat).cloned() else {
            return;
        };
        let mut missing = Vec::new();

        // On a shared account, only the text shows whether an `own` message is the assistant's.
        let is_surely_ours = item.own() == Some(true) && client.channel.prefix.is_none();
        if !is_surely_ours && let Err(error) = add_detail(client, chat, item).await {
            let what = "the rest of this message";
            missing.push(MissingPart { what, error });
        }
        let files = item.files();
        if !files.is_empty() && may_admit(&client.channel, &group, chat, item) {
            for file in files {
                match attach(client, &group.name, chat, item, file).await {
                    Ok(path) => message.attachments.push(path),
                    Err(error) => {
                        let what = "an attachment";
                        missing.push(MissingPart { what, error });
                    }
                }
            }
        }

        for MissingPart { what, error } in missing {
            problems.push(format!("{what} in {chat} could not be fetched: {error:#}"));
            let detail = format!("{what} could not be fetched: {error:#}");
            self.store
                .audit(&group.name, AuditKind::Error, chat, &detail);
            item.append_line(&format!("[{what} could not be fetched]"));
        }
    }

    /// Returns how many messages were put into the inbox.
    async fn commit(&self, commit: Commit) -> usize {
        let source = self.source.clone();
        // The config is read inside the transaction. Otherwise a reload could reroute the inbox
        // after the config was read, and before these rows are written.
        let admitted = self
            .store
            .run_with_retry(move |db| commit.write(db, &source.desired()))
            .await;
        for entry in &admitted {
            self.store
                .audit(&entry.group, AuditKind::Message, &entry.chat, &entry.detail);
        }
        admitted.len()
    }

    /// Reports it if a live feed's newest message was taken for history. That is what happens when
    /// a server's clock or zone is wrong, so it must not be silent.
    fn audit_unexpected_history(&self, batch: &ClassifiedPage) {
        if let Some(newest) = batch.messages.last()
            && newest.class == Class::History
            && let Some(time) = newest.item.time
        {
            let detail = format!("a message was taken for history: it is dated {time}");
            self.store
                .audit("", AuditKind::Error, &newest.chat, &detail);
        }
    }

    async fn acknowledge(
        &self,
        client: &ChannelClient,
        batch: &ClassifiedPage,
        problems: &mut Vec<String>,
    ) {
        let Some(inbound) = &client.channel.inbound else {
            return;
        };
        let Some(call) = &inbound.ack else {
            return;
        };
        for message in &batch.messages {
            let is_due = match message.class {
                Class::New => true,
                Class::Known(ack) => ack == Ack::Due,
                Class::History | Class::Undeclared => inbound.ack_ignored,
            };
            if !is_due {
                continue;
            }
            let vars = client.vars(vars::MESSAGE, Some(&message.chat), &[&message.item.json()]);
            match client.perform("inbound.ack", call, &vars).await {
                Ok(()) => self.record_acknowledgement(message),
                Err(error) => problems.push(format!("{error:#}")),
            }
        }
    }

    fn record_acknowledgement(&self, message: &Classified) {
        let Some(key) = message.key.clone() else {
            return;
        };
        let chat = message.chat.clone();
        let time = message.item.time;
        let write = self
            .store
            .run(move |db| db.mark_seen(&chat, &key, time, Ack::NotDue));
        // The write is queued, and is not awaited. If it is lost, the message is only acknowledged
        // once more.
        drop(write);
    }
}
