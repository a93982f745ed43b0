//! Decides whether a message is meant for the assistant.

use anyhow::Result;

use crate::{
    config::desired::Group,
    domain::{
        time::TimeExt,
        words::{mentions, mentions_aloud},
    },
    policy::command,
    store::{
        Db,
        inbox::{Message, QuoteAuthor, Voice},
    },
};

/// A transcript may be misheard, so it is never a command.
pub fn is_command(group: &Group, message: &Message) -> bool {
    let is_typed = message.body.voice != Some(Voice::Transcribed);
    is_typed && command::parse(&message.body.text, group.trigger.as_deref()).is_some()
}

/// `is_mentioned` says that the service marks the assistant as addressed.
pub fn is_addressed(db: &Db, group: &Group, message: &Message, is_mentioned: bool) -> Result<bool> {
    let Some(trigger) = &group.trigger else {
        return Ok(true);
    };
    let body = &message.body;
    let quote = body.quote.as_ref();
    let is_reply = quote.is_some_and(|quote| quote.author == QuoteAuthor::Assistant);
    let is_spoken = body.voice == Some(Voice::Transcribed);
    let is_named =
        mentions(&body.text, trigger) || (is_spoken && mentions_aloud(&body.text, trigger));
    Ok(is_mentioned || is_reply || is_named || is_follow_up(db, group, message)?)
}

/// Whether the sender was answered in this chat within the group's `follow_up` before the message.
fn is_follow_up(db: &Db, group: &Group, message: &Message) -> Result<bool> {
    let Some(window) = group.follow_up else {
        return Ok(false);
    };
    // An edit may have the time of the message that it changes.
    let is_edit = message.body.earlier_text.is_some();
    let time = if is_edit { db.now() } else { message.time };
    let answered_at = db.last_answered(&message.chat, &message.sender)?;
    // A time in the future was written while the clock was ahead.
    let answered_at = answered_at.filter(|answered_at| *answered_at <= db.now());
    Ok(answered_at.is_some_and(|answered_at| time.elapsed_since(answered_at) <= window))
}
