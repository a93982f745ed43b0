//! Recognises the assistant's own messages when a poll lists them.

use std::{ops::RangeInclusive, time::Duration};

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    domain::{names::ChatId, time::TimeExt},
    store::Db,
};

/// How long after a send its echo may be dated.
const ECHO_WINDOW: Duration = Duration::from_mins(10);

/// How long before a send its echo may be dated, since clocks differ.
const MAX_EARLY_ECHO: Duration = Duration::from_mins(1);

/// The characters of markup, which services add, drop or escape.
const MARKUP: &str = "*_~`\\";

/// Returns whether `text`, which was written at some time within `written`, is the echo of a piece
/// that was sent to the chat. Each piece has one echo. It proves that the piece arrived, even if
/// its send reported a failure.
pub fn claim_echo(
    db: &Db,
    chat: &ChatId,
    text: &str,
    written: RangeInclusive<Timestamp>,
) -> Result<bool> {
    let tried = written.start().minus(ECHO_WINDOW)..=written.end().plus(MAX_EARLY_ECHO);
    for piece in db.unechoed_pieces(chat, tried)? {
        if is_echo(text, &piece.text) {
            db.mark_piece_echoed(piece.id)?;
            return Ok(true);
        }
    }
    Ok(false)
}

/// Services drop punctuation and change markup, but they do not change a "?" into a "!".
fn is_echo(received: &str, sent: &str) -> bool {
    let received = without_markup(received);
    let sent = without_markup(sent);
    if received == sent {
        return true;
    }
    let letters = letters_and_digits(&received);
    !letters.is_empty() && letters == letters_and_digits(&sent) && is_subsequence(&received, &sent)
}

/// Also removes white space.
fn without_markup(text: &str) -> String {
    text.replace(|c: char| c.is_whitespace() || MARKUP.contains(c), "")
}

fn letters_and_digits(text: &str) -> String {
    text.replace(|c: char| !c.is_alphanumeric(), "")
}

/// Whether `part` can be made by removing characters from `whole`.
fn is_subsequence(part: &str, whole: &str) -> bool {
    let mut rest = whole.chars();
    part.chars().all(|wanted| rest.any(|c| c == wanted))
}

#[cfg(test)]
mod tests {
    use super::is_echo;

    #[test]
    fn an_echo_may_lose_punctuation_but_an_answer_is_no_echo() {
        assert!(is_echo("Dont forget, Pia", "*Don't* forget, @Pia!"));
        assert!(is_echo("👍", "👍 "));
        assert!(!is_echo("Pizza!", "Pizza?"));
        assert!(!is_echo("👍", "👍👎"));
        assert!(!is_echo("Pizza", "Pizza, or not?"));
    }
}
