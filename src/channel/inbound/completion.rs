//! Fetches the bodies and files of incomplete messages, and then puts those into the inbox.
//!
//! This runs beside the polls. Each chat's messages are completed in order, and no chat waits for
//! another. A message stays in the store meanwhile, so a restart goes on with it.

use std::{collections::HashSet, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::sleep;

use super::{
    admit::{Fate, Fetched, admit, is_allowed_sender, may_admit, needs_detail, screen},
    classify::{Class, Classified},
    intake::Intake,
    passed_over::Reason,
    voice::{VoiceMessage, tell_sender},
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
    sandbox::workspace::FileTooLarge,
    speech::{Failure, StoredFile},
    store::{Db, chats::Ack, inbox::Voice, incomplete::IncompleteHead},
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
    let mut busy = HashSet::new();
    let mut running = FuturesUnordered::new();
    loop {
        let feed = intake.feed.key.clone();
        let heads = intake
            .store
            .run_with_retry(move |db| db.incomplete_heads(&feed));
        let (postponed, in_order): (Vec<_>, Vec<_>) =
            heads.await.into_iter().partition(|head| head.is_postponed);
        for head in in_order
            .into_iter()
            .take(MAX_CONCURRENT_CHATS)
            .chain(postponed)
        {
            if busy.insert(head.id) {
                running.push(async move {
                    complete(intake, &head).await;
                    head.id
                });
            }
        }
        tokio::select! {
            Some(id) = running.next() => {
                busy.remove(&id);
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
    // A voice note may wait for long, and must not keep a replaced server running.
    drop(client);
    let voice_message = VoiceMessage {
        intake,
        id,
        message: &message,
    };
    let Some((fetched, failure)) = transcribe_notes(&voice_message, group, files).await else {
        return;
    };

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
                db.mark_seen(chat, key, message.item.time, Ack::Due, None)?;
            }
            if is_unscreened && let Some(fate) = screen(db, channel, group, &message, &fetched)? {
                return Ok(Some(fate));
            }
            let fate = admit(db, &desired, channel, group, &message, &fetched)?;
            if let Some(failure) = &failure {
                tell_sender(db, &desired, &message, fate, failure)?;
            }
            Ok(Some(fate))
        }
    };
    let fate: Option<Fate> = intake.store.run_with_retry(write).await;
    if let Some(fate) = fate {
        intake.report(&message, fate);
        if let Some(client) = intake.source.client()
            && let Err(error) = intake.acknowledge(&client, &message).await
        {
            intake.add_later_problems([format!("{error:#}")]);
        }
    }
}

/// Transcribes the voice notes among `files`, and says why if one could not be. `None` if the
/// message is not to be worked on now.
async fn transcribe_notes(
    voice_message: &VoiceMessage<'_>,
    group: &Group,
    files: Vec<StoredFile>,
) -> Option<(Fetched, Option<Failure>)> {
    let Classified { item, chat, .. } = voice_message.message;
    // Whoever may not start a turn may not spend the group's budget either.
    let may_be_heard = is_allowed_sender(group, chat, &item.sender());
    let mut fetched = Fetched::default();
    let mut transcripts = Vec::new();
    let mut failure = None;
    for StoredFile { path, voice_note } in files {
        fetched.files.push(path);
        let Some(note) = voice_note else { continue };
        fetched.voice = Some(Voice::NotTranscribed);
        if may_be_heard {
            match voice_message.transcribe(&note).await? {
                Ok(text) => transcripts.push(text),
                Err(error) => failure = Some(error),
            }
        }
    }
    if let Some(failure) = &failure {
        let detail = format!("a voice note was not transcribed: {failure}");
        voice_message
            .intake
            .store
            .audit(&group.name, AuditKind::Error, chat, &detail);
    }
    if !transcripts.is_empty() {
        fetched.voice = Some(Voice::Transcribed);
        fetched.transcript = transcripts.join("\n");
    }
    Some((fetched, failure))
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
        version: None,
    })
}

/// Fetches a message's body and files, and returns the files. If a part cannot be had,
/// the message says what is missing.
async fn fetch_parts(
    intake: &Intake<'_>,
    client: &ChannelClient,
    group: &Group,
    message: &mut Classified,
) -> Vec<StoredFile> {
    let chat: &ChatId = &message.chat;
    let item = &mut message.item;
    let mut files = Vec::new();
    let mut missing = Vec::new();
    if needs_detail(&client.channel, item)
        && let Err(error) = add_detail(client, chat, item).await
    {
        let detail = client
            .inbound()
            .ok()
            .and_then(|inbound| inbound.detail.as_ref());
        if detail.is_some_and(|detail| detail.optional) {
            intake.add_later_problems([format!("`inbound.detail` failed in {chat}: {error:#}")]);
        } else {
            let what = "the rest of this message";
            missing.push(MissingPart { what, error });
        }
    }
    if may_admit(&client.channel, group, chat, item) {
        for file in item.files() {
            match attach(client, &group.name, chat, item, file).await {
                Ok(stored) => files.push(stored),
                Err(error) => {
                    let what = "an attachment";
                    missing.push(MissingPart { what, error });
                }
            }
        }
    }
    for MissingPart { what, error } in missing {
        let detail = format!("{what} could not be fetched: {error:#}");
        intake
            .store
            .audit(&group.name, AuditKind::Error, chat, &detail);
        // Other errors may name the host's paths, and are faults of the channel.
        if let Some(too_large) = error.downcast_ref::<FileTooLarge>() {
            item.append_line(&format!("[{what} was left out: {too_large}]"));
        } else {
            item.append_line(&format!("[{what} could not be fetched]"));
            intake
                .add_later_problems([format!("{what} in {chat} could not be fetched: {error:#}")]);
        }
    }
    files
}
