//! Finds the messages that a new one replies to or edits.

use std::time::Duration;

use anyhow::Result;

use crate::{
    channel::mapping::item::Item,
    config::desired::Group,
    domain::{names::ChatId, time::TimeExt},
    policy::likeness::{is_same_text, without_markup},
    store::{
        Db,
        inbox::{InboxRow, Quote, QuoteAuthor},
    },
};

/// A quote with no known id is compared with what the assistant has said in this time.
const QUOTE_WINDOW: Duration = Duration::from_hours(7 * 24);

/// The message that a new one replies to.
pub struct RepliedTo {
    /// With its whole text.
    pub quote: Quote,
    /// Its attachments, as paths inside the sandbox.
    pub files: Vec<String>,
}

pub fn replied_to(db: &Db, group: &Group, chat: &ChatId, item: &Item) -> Result<Option<RepliedTo>> {
    let id = item.id_in("reply_to");
    let text = item.string("quote");
    let without_files = |author, text| {
        let quote = Quote { author, text };
        Ok(Some(RepliedTo {
            quote,
            files: Vec::new(),
        }))
    };
    if let Some(id) = &id {
        if let Some(text) = db.text_of_own_message(chat, id)? {
            return without_files(QuoteAuthor::Assistant, text);
        }
        if let Some(row) = stored_message(db, group, chat, id)? {
            let message = row.message;
            let quote = Quote {
                author: QuoteAuthor::Sender(message.body.name.unwrap_or(message.sender)),
                text: message.body.text,
            };
            return Ok(Some(RepliedTo {
                quote,
                files: message.body.files,
            }));
        }
    }
    match text {
        Some(text) if was_said_by_assistant(db, chat, &text)? => {
            without_files(QuoteAuthor::Assistant, text)
        }
        None if id.is_none() => Ok(None),
        text => without_files(QuoteAuthor::Unknown, text.unwrap_or_default()),
    }
}

fn was_said_by_assistant(db: &Db, chat: &ChatId, quote: &str) -> Result<bool> {
    let said = db.recently_said(chat, db.now().minus(QUOTE_WINDOW))?;
    Ok(said.iter().any(|text| is_same_text(quote, text)))
}

/// The latest version of a message, unless another group has had it.
pub fn stored_message(db: &Db, group: &Group, chat: &ChatId, id: &str) -> Result<Option<InboxRow>> {
    let row = db.message_with_id(chat, id)?;
    Ok(row.filter(|row| row.message.group == group.name))
}

/// Whether an edit has changed no more than markup and spaces.
pub fn is_unchanged(before: &str, after: &str) -> bool {
    without_markup(before) == without_markup(after)
}
