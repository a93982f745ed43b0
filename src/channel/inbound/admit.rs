//! Decides what a new message is to its group, and stores it.

use anyhow::Result;
use jiff::Timestamp;

use super::{
    addressed::{is_addressed, is_command},
    answers::read_answer,
    classify::Classified,
    echo::{Author, Echo, find_echo, is_from_assistant},
    passed_over::Reason,
    references::{RepliedTo, is_unchanged, replied_to, stored_message},
    test_message::is_test_message,
};
use crate::{
    channel::mapping::item::Item,
    config::desired::{Channel, Desired, Group},
    domain::{names::ChatId, text::clip},
    store::{
        Db,
        inbox::{Body, InboxRow, Kind, MAX_TEXT, Message, Voice},
    },
};

/// The longest name of a sender or a chat, in bytes.
const MAX_NAME: usize = 200;

/// The longest text of a message that is replied to or edited, as it is shown with the new one.
const MAX_QUOTE: usize = 2000;

/// What has been fetched for a message.
#[derive(Clone, Default)]
pub struct Fetched {
    /// The paths of its attachments in the sandbox.
    pub files: Vec<String>,
    pub voice: Option<Voice>,
    /// What was said in its voice notes.
    pub transcript: String,
}

/// What was done with a message.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    /// It is in the inbox.
    Stored(Kind),
    /// It is in the inbox as context, because it is like something that the assistant said.
    PossibleEcho,
    /// It is in the inbox as context. It would have started a turn, but it is only a voice note
    /// that was not transcribed.
    Unheard,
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
            Self::Stored(_) | Self::PossibleEcho | Self::Unheard | Self::Incomplete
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

/// Deals with a message that is, or may be, an echo. Returns `None` for any other.
pub fn screen(
    db: &Db,
    channel: &Channel,
    group: &Group,
    message: &Classified,
    fetched: &Fetched,
) -> Result<Option<Fate>> {
    let Classified { item, chat, .. } = message;
    // An id says more than any text. The text may be that of a draft, which proves no send.
    let id = item.replaces().or(item.id.clone());
    if let Some(id) = &id
        && db.mark_own_message_echoed(chat, id)?
    {
        record_activity(db, message, None)?;
        return Ok(Some(Fate::Ignored));
    }
    let author = author_of(db, channel, chat, item)?;
    let text = item.text().unwrap_or_default();
    let echo = if is_test_message(&text) {
        Some(Echo::Possible)
    } else {
        find_echo(db, chat, &text, author)?
    };
    let is_ours =
        author == Author::Assistant || matches!(echo, Some(Echo::Certain | Echo::OfErased));
    if let Some(id) = id.filter(|_| is_ours) {
        let may_be_erased = match echo {
            Some(echo) => echo == Echo::OfErased,
            // The service may have changed the text too much for it to be recognised.
            None => db.has_erased_pieces(chat)?,
        };
        let kept = if may_be_erased { "" } else { &text };
        db.remember_own_message(chat, &id, &clip(kept, MAX_TEXT), None)?;
    }
    let fate = match echo {
        _ if author == Author::Assistant => Fate::Ignored,
        None => return Ok(None),
        Some(Echo::Possible) if may_admit(channel, group, chat, item) => {
            db.receive(Kind::Context, &as_row(db, group, message, fetched))?;
            Fate::PossibleEcho
        }
        Some(Echo::OfErased) => Fate::PassedOver(Reason::EchoOfErased),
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
        None if db.was_answered(chat, &sender)? => Author::Answered,
        None => Author::NeverAnswered,
    })
}

/// Stores a message that has passed [`screen`], if the group takes it.
pub fn admit(
    db: &Db,
    desired: &Desired,
    channel: &Channel,
    group: &Group,
    message: &Classified,
    fetched: &Fetched,
) -> Result<Fate> {
    let Classified { item, chat, .. } = message;
    let typed = item.text().unwrap_or_default();
    if !may_admit(channel, group, chat, item) {
        record_activity(db, message, None)?;
        return Ok(Fate::PassedOver(Reason::UnlistedSender));
    }
    if typed.trim().is_empty() && fetched.files.is_empty() {
        record_activity(db, message, None)?;
        return Ok(Fate::Ignored);
    }
    record_activity(db, message, item.reply_json().as_deref())?;

    let mut row = as_row(db, group, message, fetched);
    row.body.was_overtaken = fetched.voice.is_some() && db.has_message_after(chat, row.time)?;
    let earlier = add_references(db, desired, group, item, &mut row)?;
    // On a shared account, the service's mention means the owner.
    let is_mentioned = item.is_set("mentioned") && channel.prefix.is_none();
    let Some(kind) = inbox_kind(db, group, &row, is_mentioned)? else {
        return Ok(Fate::PassedOver(Reason::UnlistedSender));
    };
    if earlier.is_some_and(|earlier| is_idle_edit(&earlier, &row, kind)) {
        return Ok(Fate::Ignored);
    }
    let is_unheard = fetched.voice == Some(Voice::NotTranscribed) && typed.trim().is_empty();
    if is_unheard && kind == Kind::Turn && fetched.files.len() == 1 {
        db.receive(Kind::Context, &row)?;
        return Ok(Fate::Unheard);
    }
    db.receive(kind, &row)?;
    Ok(Fate::Stored(kind))
}

fn as_row(db: &Db, group: &Group, message: &Classified, fetched: &Fetched) -> Message {
    let Classified { item, chat, .. } = message;
    let mut text = item.text().unwrap_or_default();
    if !fetched.transcript.is_empty() {
        text = format!("{text}\n{}", fetched.transcript).trim().into();
    }
    let body = Body {
        text: clip(&text, MAX_TEXT),
        name: item.string("name").map(|name| clip(&name, MAX_NAME)),
        is_from_bot: item.is_set("bot"),
        files: fetched.files.clone(),
        reply: item.reply_json(),
        remote_id: item.replaces().or(item.id.clone()),
        thread: item.id_in("thread"),
        voice: fetched.voice,
        ..Body::default()
    };
    Message {
        group: group.name.clone(),
        chat: chat.clone(),
        task: None,
        sender: item.sender(),
        time: time_to_store(item, db.now()),
        body,
    }
}

/// Adds to `row` what it replies to and what it edits. Returns the message that it edits.
fn add_references(
    db: &Db,
    desired: &Desired,
    group: &Group,
    item: &Item,
    row: &mut Message,
) -> Result<Option<InboxRow>> {
    let target = replied_to(db, group, &row.chat, item)?;
    let quote = target.as_ref().map(|target| &target.quote);
    read_answer(db, desired, group, row, quote)?;
    let body = &mut row.body;
    if let Some(RepliedTo { mut quote, files }) = target {
        quote.text = clip(&quote.text, MAX_QUOTE);
        body.quote = Some(quote);
        body.files.extend(files);
    }
    let Some(id) = item.replaces() else {
        return Ok(None);
    };
    let earlier = stored_message(db, group, &row.chat, &id)?;
    // Nobody edits another's message, whatever a service lets them claim.
    if earlier
        .as_ref()
        .is_some_and(|earlier| earlier.message.sender != row.sender)
    {
        body.remote_id = item.id.clone();
        return Ok(None);
    }
    let earlier_body = earlier.as_ref().map(|earlier| &earlier.message.body);
    body.earlier_text = Some(earlier_body.map_or_else(String::new, |it| clip(&it.text, MAX_QUOTE)));
    // An edit that is a message of its own may not name the thread.
    if let Some(earlier) =
        earlier_body.filter(|earlier| earlier.thread.is_some() && body.thread.is_none())
    {
        body.thread = earlier.thread.clone();
        body.reply = earlier.reply.clone();
    }
    Ok(earlier)
}

/// Whether an edit neither changes the words nor newly addresses the assistant.
fn is_idle_edit(earlier: &InboxRow, edit: &Message, kind: Kind) -> bool {
    let is_newly_addressed = kind == Kind::Turn && earlier.kind != Kind::Turn;
    !is_newly_addressed && is_unchanged(&earlier.message.body.text, &edit.body.text)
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

pub fn is_allowed_sender(group: &Group, chat: &ChatId, sender: &str) -> bool {
    group.may_start(&ChatId::new(chat.skill(), sender))
}

/// Returns `None` for a command from a sender who may not give one.
fn inbox_kind(db: &Db, group: &Group, row: &Message, is_mentioned: bool) -> Result<Option<Kind>> {
    let is_allowed = is_allowed_sender(group, &row.chat, &row.sender);
    if is_command(group, row) {
        return Ok(is_allowed.then_some(Kind::Command));
    }
    if is_allowed && is_addressed(db, group, row, is_mentioned)? {
        Ok(Some(Kind::Turn))
    } else {
        Ok(Some(Kind::Context))
    }
}
