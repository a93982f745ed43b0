//! Decides what a new message is to its group, and stores it.

use anyhow::Result;
use jiff::Timestamp;

use super::{classify::Classified, echo::claim_echo};
use crate::{
    channel::mapping::item::Item,
    config::desired::{Channel, Group},
    domain::{names::ChatId, text::clip, time::TimeExt, words::mentions},
    policy::command,
    store::{
        Db,
        inbox::{Body, Kind, MAX_TEXT, Message},
    },
};

/// The longest name of a sender or a chat, in bytes.
const MAX_NAME: usize = 200;

/// Whether the group could take this message at all, and so whether its files are worth fetching.
pub fn may_admit(channel: &Channel, group: &Group, chat: &ChatId, item: &Item) -> bool {
    if is_from_assistant(channel, item) {
        return false;
    }
    !group.admin || is_allowed_sender(group, chat, &item.sender())
}

/// Stores the message if the group takes it, and returns its kind in the inbox.
pub fn admit(
    db: &Db,
    channel: &Channel,
    group: &Group,
    message: &Classified,
    last_polled_at: Option<Timestamp>,
) -> Result<Option<Kind>> {
    let Classified { item, chat, .. } = message;
    let text = item.text().unwrap_or_default();
    let time = time_to_store(item, db.now());

    // A message with no time was written at some point since the last poll.
    let earliest = match item.time {
        Some(_) => time,
        None => last_polled_at.unwrap_or(Timestamp::UNIX_EPOCH),
    };
    let may_be_echo = item.own() != Some(false);
    let is_echo = may_be_echo && claim_echo(db, chat, &text, earliest..=time)?;
    let is_empty = text.trim().is_empty() && message.attachments.is_empty();
    if is_echo || is_empty || !may_admit(channel, group, chat, item) {
        record_activity(db, message, None)?;
        return Ok(None);
    }
    let reply = item.reply_json();
    record_activity(db, message, reply.as_deref())?;

    let sender = item.sender();
    let Some(kind) = inbox_kind(db, group, chat, &sender, &text, time)? else {
        return Ok(None);
    };
    let body = Body {
        text: clip(&text, MAX_TEXT),
        name: item.string("name").map(|name| clip(&name, MAX_NAME)),
        files: message.attachments.clone(),
        reply,
        ..Body::default()
    };
    let row = Message {
        group: group.name.clone(),
        chat: chat.clone(),
        task: None,
        sender,
        time,
        body,
    };
    db.receive(kind, &row)?;
    Ok(Some(kind))
}

/// Records the name of a message's chat, and when it was last active. `reply` becomes the `$reply`
/// of what the assistant says there without being asked.
pub fn record_activity(db: &Db, message: &Classified, reply: Option<&str>) -> Result<()> {
    let item = &message.item;
    let name = item.string("chat_name").map(|name| clip(&name, MAX_NAME));
    let time = time_to_store(item, db.now());
    db.record_chat_activity(&message.chat, name.as_deref(), time, reply)
}

/// The message's own time, unless it has none or that is in the future.
fn time_to_store(item: &Item, now: Timestamp) -> Timestamp {
    item.time.unwrap_or(now).min(now)
}

/// On a shared account, what the owner types is `own` too, and only the prefix shows the
/// difference.
fn is_from_assistant(channel: &Channel, item: &Item) -> bool {
    let Some(prefix) = &channel.prefix else {
        return item.own() == Some(true);
    };
    let has_prefix = |text: String| text.trim_start().starts_with(prefix.trim());
    item.own() != Some(false) && item.text().is_some_and(has_prefix)
}

fn is_allowed_sender(group: &Group, chat: &ChatId, sender: &str) -> bool {
    group.may_start(&ChatId::new(chat.skill(), sender))
}

/// Returns `None` for a command from a sender who may not give one.
fn inbox_kind(
    db: &Db,
    group: &Group,
    chat: &ChatId,
    sender: &str,
    text: &str,
    time: Timestamp,
) -> Result<Option<Kind>> {
    let trigger = group.trigger.as_deref();
    let is_allowed = is_allowed_sender(group, chat, sender);
    if command::parse(text, trigger).is_some() {
        return Ok(is_allowed.then_some(Kind::Command));
    }
    if !is_allowed {
        return Ok(Some(Kind::Context));
    }
    let is_triggered = trigger.is_none_or(|word| mentions(text, word));
    if is_triggered || is_follow_up(db, group, chat, sender, time)? {
        Ok(Some(Kind::Turn))
    } else {
        Ok(Some(Kind::Context))
    }
}

/// Whether the sender was answered in this chat within the group's `follow_up` before `time`.
fn is_follow_up(
    db: &Db,
    group: &Group,
    chat: &ChatId,
    sender: &str,
    time: Timestamp,
) -> Result<bool> {
    let Some(window) = group.follow_up else {
        return Ok(false);
    };
    let answered_at = db.last_answered(chat, sender)?;
    Ok(answered_at.is_some_and(|answered_at| time.elapsed_since(answered_at) <= window))
}
