//! Decides what a new message is to its group, and stores it.

use anyhow::Result;
use jiff::Timestamp;

use super::{
    classify::Classified,
    echo::{Author, Echo, find_echo, is_from_assistant},
    passed_over::Reason,
    test_message::is_test_message,
};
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

/// What was done with a message.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    /// It is in the inbox.
    Stored(Kind),
    /// It is in the inbox as context, because it is like something that the assistant said.
    PossibleEcho,
    /// It waits for its body or files, or behind a message that does.
    Incomplete,
    PassedOver(Reason),
    /// It is known, empty, marked as the assistant's own, or in a chat that no group has.
    Ignored,
}

impl Fate {
    pub fn is_kept(self) -> bool {
        matches!(
            self,
            Self::Stored(_) | Self::PossibleEcho | Self::Incomplete
        )
    }
}

/// Whether `inbound.detail` is to be called for an item.
pub fn needs_detail(channel: &Channel, item: &Item) -> bool {
    // On a shared account, only the text shows whether an `own` message is the assistant's.
    let is_surely_ours = item.own() == Some(true) && channel.prefix.is_none();
    let inbound = channel.inbound.as_ref();
    !is_surely_ours && inbound.is_some_and(|inbound| inbound.detail.is_some())
}

/// Whether the group could take this message at all, and so whether its files are worth fetching.
pub fn may_admit(channel: &Channel, group: &Group, chat: &ChatId, item: &Item) -> bool {
    if is_from_assistant(channel, item) {
        return false;
    }
    !group.admin || is_allowed_sender(group, chat, &item.sender())
}

/// Deals with a message that is, or may be, an echo. Returns `None` for any other. `files` are the
/// paths of its attachments in the sandbox.
pub fn screen(
    db: &Db,
    channel: &Channel,
    group: &Group,
    message: &Classified,
    files: &[String],
) -> Result<Option<Fate>> {
    let Classified { item, chat, .. } = message;
    let author = author_of(db, channel, chat, item)?;
    let text = item.text().unwrap_or_default();
    let echo = if is_test_message(&text) {
        Some(Echo::Possible)
    } else {
        find_echo(db, chat, &text, author)?
    };
    let fate = match echo {
        _ if author == Author::Assistant => Fate::Ignored,
        None => return Ok(None),
        Some(Echo::Possible) if may_admit(channel, group, chat, item) => {
            store(db, group, message, Kind::Context, files)?;
            Fate::PossibleEcho
        }
        Some(_) => Fate::PassedOver(Reason::Echo),
    };
    record_activity(db, message, None)?;
    Ok(Some(fate))
}

fn author_of(db: &Db, channel: &Channel, chat: &ChatId, item: &Item) -> Result<Author> {
    if is_from_assistant(channel, item) {
        return Ok(Author::Assistant);
    }
    let sender = item.sender();
    Ok(match item.own() {
        Some(false) => Author::MarkedAsOther,
        // The owner of a shared account has the same `sender` as the assistant.
        Some(true) => Author::Unnamed,
        None if sender.is_empty() => Author::Unnamed,
        None if db.last_answered(chat, &sender)?.is_some() => Author::Answered,
        None => Author::NeverAnswered,
    })
}

/// Stores a message that has passed [`screen`], if the group takes it.
pub fn admit(
    db: &Db,
    channel: &Channel,
    group: &Group,
    message: &Classified,
    files: &[String],
) -> Result<Fate> {
    let Classified { item, chat, .. } = message;
    let text = item.text().unwrap_or_default();
    if !may_admit(channel, group, chat, item) {
        record_activity(db, message, None)?;
        return Ok(Fate::PassedOver(Reason::UnlistedSender));
    }
    if text.trim().is_empty() && files.is_empty() {
        record_activity(db, message, None)?;
        return Ok(Fate::Ignored);
    }
    record_activity(db, message, item.reply_json().as_deref())?;

    let time = time_to_store(item, db.now());
    let Some(kind) = inbox_kind(db, group, chat, &item.sender(), &text, time)? else {
        return Ok(Fate::PassedOver(Reason::UnlistedSender));
    };
    store(db, group, message, kind, files)?;
    Ok(Fate::Stored(kind))
}

fn store(db: &Db, group: &Group, message: &Classified, kind: Kind, files: &[String]) -> Result<()> {
    let Classified { item, chat, .. } = message;
    let body = Body {
        text: clip(&item.text().unwrap_or_default(), MAX_TEXT),
        name: item.string("name").map(|name| clip(&name, MAX_NAME)),
        files: files.to_vec(),
        reply: item.reply_json(),
        ..Body::default()
    };
    let row = Message {
        group: group.name.clone(),
        chat: chat.clone(),
        task: None,
        sender: item.sender(),
        time: time_to_store(item, db.now()),
        body,
    };
    db.receive(kind, &row)?;
    Ok(())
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
    // A time in the future was written while the clock was ahead.
    let answered_at = answered_at.filter(|answered_at| *answered_at <= db.now());
    Ok(answered_at.is_some_and(|answered_at| time.elapsed_since(answered_at) <= window))
}
