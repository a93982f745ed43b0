//! Fetches the bodies and files of incomplete messages, and then puts those into the inbox.
//!
//! This runs beside the polls. Each chat's messages are completed in order, and no chat waits for
//! another. A message stays in the store meanwhile, so a restart goes on with it.

use std::{collections::HashSet, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::sleep;

use super::{
    admit::{Fate, admit, may_admit, needs_detail, screen},
    classify::{Class, Classified},
    intake::Intake,
    passed_over::Reason,
};
use crate::{
    channel::mapping::{
        attachment::attach,
        client::ChannelClient,
        item::{Item, ItemOrigin},
        lookup::add_detail,
    },
    config::desired::Group,
    domain::{audit::AuditKind, names::ChatId},
    store::{Db, chats::Ack, incomplete::IncompleteHead},
};

const MAX_CONCURRENT_CHATS: usize = 16;

/// How often to check whether a server that is down is back.
const SERVER_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A part of a message that could not be fetched.
struct MissingPart {
    what: &'static str,
    error: anyhow::Error,
}

/// Completes the messages of one feed. Never returns.
pub async fn run(intake: &Intake<'_>) {
    let mut busy_chats = HashSet::new();
    let mut running = FuturesUnordered::new();
    loop {
        let feed = intake.feed.key.clone();
        let heads = intake
            .store
            .run_with_retry(move |db| db.incomplete_heads(&feed));
        for head in heads.await {
            if busy_chats.len() < MAX_CONCURRENT_CHATS && busy_chats.insert(head.chat.clone()) {
                running.push(async move {
                    complete(intake, &head).await;
                    head.chat
                });
            }
        }
        tokio::select! {
            Some(chat) = running.next() => {
                busy_chats.remove(&chat);
            }
            () = intake.incomplete_added.notified() => {}
        }
    }
}

async fn complete(intake: &Intake<'_>, head: &IncompleteHead) {
    let id = head.id;
    let client = wait_for_server(intake).await;
    let group = intake.source.desired().group_of(&head.chat).cloned();
    let message = load(intake, &client, id).await;
    let (Some(group), Some(mut message)) = (&group, message) else {
        let removed = intake
            .store
            .run_with_retry(move |db| db.remove_incomplete(id));
        if let (true, Some(group)) = (removed.await, &group) {
            intake
                .passed_over
                .count(&group.name, &head.chat, Reason::Unreadable);
        }
        return;
    };
    // A message that needs no detail was screened when it was listed.
    let is_unscreened = needs_detail(&client.channel, &message.item);
    let files = fetch_parts(intake, &client, group, &mut message).await;

    let write = {
        let source = intake.source.clone();
        let fetched_for = group.name.clone();
        let message = message.clone();
        move |db: &Db| {
            let desired = source.desired();
            let chat = &message.chat;
            // If the chat has moved, the files are in the wrong workspace and are fetched again.
            let group = desired
                .group_of(chat)
                .filter(|group| group.name == fetched_for);
            let (Some(group), Some(channel)) = (group, desired.channels.get(chat.skill())) else {
                return Ok(None);
            };
            if !db.remove_incomplete(id)? {
                return Ok(None);
            }
            if let Some(key) = &message.key {
                db.mark_seen(chat, key, message.item.time, Ack::Due)?;
            }
            if is_unscreened && let Some(fate) = screen(db, channel, group, &message, &files)? {
                return Ok(Some(fate));
            }
            admit(db, channel, group, &message, &files).map(Some)
        }
    };
    let fate: Option<Fate> = intake.store.run_with_retry(write).await;
    if let Some(fate) = fate {
        intake.report(&message, fate);
        if let Err(error) = intake.acknowledge(&client, &message).await {
            intake.add_later_problems([format!("{error:#}")]);
        }
    }
}

/// A server that is down is not the message's fault, so the message waits for it.
async fn wait_for_server(intake: &Intake<'_>) -> ChannelClient {
    loop {
        if let Some(client) = intake.source.client()
            && client.server.wait_until_up().await.is_ok()
        {
            return client;
        }
        sleep(SERVER_CHECK_INTERVAL).await;
    }
}

/// `None` if the row is gone or cannot be decoded.
async fn load(intake: &Intake<'_>, client: &ChannelClient, id: i64) -> Option<Classified> {
    let row = intake
        .store
        .run_with_retry(move |db| db.incomplete(id))
        .await?;
    let origin = ItemOrigin {
        skill: &client.skill,
        polled_chat: Some(&row.chat),
        zone: &client.settings.zone,
    };
    // Any problem with the item was reported when it was listed.
    let item = Item::parse(&row.item, &origin, &mut Vec::new())?;
    Some(Classified {
        item,
        chat: row.chat,
        key: row.key,
        class: Class::New,
    })
}

/// Fetches a message's body and files, and returns the files' paths in the sandbox. If a part
/// cannot be had, the message says what is missing.
async fn fetch_parts(
    intake: &Intake<'_>,
    client: &ChannelClient,
    group: &Group,
    message: &mut Classified,
) -> Vec<String> {
    let chat: &ChatId = &message.chat;
    let item = &mut message.item;
    let mut paths = Vec::new();
    let mut missing = Vec::new();
    if needs_detail(&client.channel, item)
        && let Err(error) = add_detail(client, chat, item).await
    {
        let what = "the rest of this message";
        missing.push(MissingPart { what, error });
    }
    if may_admit(&client.channel, group, chat, item) {
        for file in item.files() {
            match attach(client, &group.name, chat, item, file).await {
                Ok(path) => paths.push(path),
                Err(error) => {
                    let what = "an attachment";
                    missing.push(MissingPart { what, error });
                }
            }
        }
    }
    for MissingPart { what, error } in missing {
        intake.add_later_problems([format!("{what} in {chat} could not be fetched: {error:#}")]);
        let detail = format!("{what} could not be fetched: {error:#}");
        intake
            .store
            .audit(&group.name, AuditKind::Error, chat, &detail);
        item.append_line(&format!("[{what} could not be fetched]"));
    }
    paths
}
