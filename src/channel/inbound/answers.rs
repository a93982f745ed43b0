//! Reads an admin's replies to requests for approval.

use anyhow::Result;

use super::addressed::is_command;
use crate::{
    config::desired::{Desired, Group},
    domain::time::TimeExt,
    policy::{
        command,
        likeness::{is_same_text, without_markup},
    },
    store::{
        Db,
        inbox::{Message, Quote, QuoteAuthor},
        said::ApprovalPiece,
    },
};

const NOT_AN_ANSWER: &str = "That did not approve or deny anything. To answer a request, type only \
                             yes or no in a reply to its last message, or send its code.";

/// A shorter quote may be part of any message.
const MIN_PARTIAL_QUOTE: usize = 20;

/// Turns a reply of yes or no into the command that it stands for. If the message may be meant as
/// an answer and is none, the admin is told. `quote` has its whole text.
pub fn read_answer(
    db: &Db,
    desired: &Desired,
    group: &Group,
    row: &mut Message,
    quote: Option<&Quote>,
) -> Result<()> {
    if !group.admin {
        return Ok(());
    }
    let decision = command::parse_reply(&row.body.text, group.trigger.as_deref());
    if quote.is_none() && decision.is_none() {
        return Ok(());
    }
    let pieces = db.approval_pieces(&row.chat)?;
    let code = quote.and_then(|quote| code_asked_in(quote, &pieces));
    // A transcript may be misheard.
    if let (Some(code), Some(decision), None) = (code, decision, row.body.voice) {
        row.body.text = decision.as_command(code);
        return Ok(());
    }
    let oldest_open = db.now().minus(desired.settings.approval_timeout);
    let mut recent = pieces.iter().filter(|piece| piece.time >= oldest_open);
    let is_about_request = match quote {
        Some(quote) => recent.any(|piece| is_part_of(quote, piece)),
        None => recent.any(|piece| piece.is_last_in_chat),
    };
    if is_about_request && !is_command(group, row) {
        let notice = desired.compose(&row.chat, NOT_AN_ANSWER, row.body.reply.as_deref());
        db.post(&notice.unknown_to_model())?;
    }
    Ok(())
}

/// Only the last piece of a request can be answered, so that all of it has been shown.
fn code_asked_in<'a>(quote: &Quote, pieces: &'a [ApprovalPiece]) -> Option<&'a str> {
    let is_ours = quote.author == QuoteAuthor::Assistant;
    let mut quoted = pieces
        .iter()
        .filter(|piece| is_ours && is_same_text(&quote.text, &piece.text));
    quoted.next()?.code.as_deref()
}

fn is_part_of(quote: &Quote, piece: &ApprovalPiece) -> bool {
    let words = without_markup(quote.text.trim_end_matches(['…', '.']));
    let is_part = words.len() >= MIN_PARTIAL_QUOTE && without_markup(&piece.text).contains(&words);
    is_part || is_same_text(&quote.text, &piece.text)
}
