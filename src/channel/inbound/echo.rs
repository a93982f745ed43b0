//! Recognises the assistant's own messages when a poll lists them.
//!
//! Only our own clock is used, since a server may give an echo any time. The less it is known that
//! a person wrote a message, the less like a reply it has to be.

use std::{ops::RangeInclusive, time::Duration};

use anyhow::Result;
use jiff::Timestamp;

use super::look_back::MAX_LATENESS;
use crate::{
    channel::mapping::item::Item,
    config::desired::Channel,
    domain::{names::ChatId, time::TimeExt},
    policy::likeness::{Letters, is_same_text, without_emoji_names, without_markup},
    store::{
        Db,
        outbox::{PieceStatus, UnechoedPiece},
    },
};

/// How long after a send its echo is expected.
const ECHO_WINDOW: Duration = Duration::from_mins(10);

/// How long after a part of an erased piece its other parts are expected.
const REST_WINDOW: Duration = Duration::from_secs(30);

/// A message is compared with at most this many of the latest pieces that are older than that.
const MAX_OLD_PIECES: usize = 20;

/// Nobody writes this many of our letters by chance.
const DISTINCTIVE_LETTERS: usize = 20;

/// With fewer letters, a part of a reply is as likely to be an answer to it.
const MIN_PART_LETTERS: usize = 8;

/// What is known about who wrote a message.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Author {
    /// `own` or the prefix says so.
    Assistant,
    /// A sender who has not been answered in this chat, as is true of the assistant.
    NeverAnswered,
    /// Its sender does not tell the assistant from a person.
    Unnamed,
    /// A sender who has been answered in this chat.
    Answered,
    /// `own` is false. A mapping can be wrong about that.
    MarkedAsOther,
}

impl Author {
    fn is_person(self) -> bool {
        matches!(self, Self::Answered | Self::MarkedAsOther)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Echo {
    Certain,
    /// A person may have written it, so it must not be dropped.
    Possible,
    /// The piece has been erased by `forget`, so its text must not be stored again.
    OfErased,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Age {
    Recent,
    Old,
}

impl Age {
    /// When pieces of this age were last tried.
    fn times(self, now: Timestamp) -> RangeInclusive<Timestamp> {
        let window_start = now.minus(ECHO_WINDOW);
        match self {
            Self::Recent => window_start..=Timestamp::MAX,
            Self::Old => now.minus(MAX_LATENESS)..=window_start,
        }
    }

    /// Those of the pieces of this age that a message is compared with.
    fn select(self, pieces: &[UnechoedPiece]) -> &[UnechoedPiece] {
        match self {
            Self::Recent => pieces,
            Self::Old => &pieces[pieces.len().saturating_sub(MAX_OLD_PIECES)..],
        }
    }
}

/// On a shared account, what the owner types is `own` too, and only the prefix shows the
/// difference.
pub fn is_from_assistant(channel: &Channel, item: &Item) -> bool {
    let Some(prefix) = &channel.prefix else {
        return item.own() == Some(true);
    };
    // A service may change or drop the markup in a prefix.
    let letters = without_markup(prefix);
    let has_prefix = |text: String| {
        let is_exact = text.trim_start().starts_with(prefix.trim());
        let has_markup = letters != prefix.replace(char::is_whitespace, "") && !letters.is_empty();
        is_exact || (has_markup && without_markup(&text).starts_with(&letters))
    };
    item.own() != Some(false) && item.text().is_some_and(has_prefix)
}

/// Whether `text` is the echo of a piece that was sent to the chat. A piece has one whole echo.
/// That proves that it arrived, even if its send reported a failure.
pub fn find_echo(db: &Db, chat: &ChatId, text: &str, author: Author) -> Result<Option<Echo>> {
    let message = Received {
        text,
        letters: Letters::of(text),
        author,
    };
    let echo = message.find_stored(db, chat)?;
    let Some(erased) = message.find_erased(db, chat)? else {
        return Ok(echo);
    };
    // If the message is like a stored piece too, the echo of the erased one may still be to come.
    if echo.is_none() {
        match erased {
            ErasedMatch::Same(piece) => db.remove_erased_piece(piece)?,
            ErasedMatch::Altered(piece) => db.expire_erased_text(piece, db.now())?,
            ErasedMatch::Part(piece) => db.expire_erased_text(piece, db.now().plus(REST_WINDOW))?,
        }
    }
    Ok(Some(Echo::OfErased))
}

/// How a message is like an erased piece. One that is only similar may be a stranger's, so the
/// piece's own letters are still expected after it.
enum ErasedMatch {
    Same(i64),
    Altered(i64),
    Part(i64),
}

struct Received<'a> {
    text: &'a str,
    letters: Letters,
    author: Author,
}

impl Received<'_> {
    fn find_stored(&self, db: &Db, chat: &ChatId) -> Result<Option<Echo>> {
        let is_distinctive = self.letters.count() >= DISTINCTIVE_LETTERS;
        let ages: &[Age] = match (self.author, is_distinctive) {
            (Author::MarkedAsOther, false) => &[],
            (Author::MarkedAsOther, true) | (Author::Answered, false) => &[Age::Recent],
            _ => &[Age::Recent, Age::Old],
        };
        for &age in ages {
            let pieces = db.unechoed_pieces(chat, age.times(db.now()))?;
            if let Some(echo) = self.find_among(db, age.select(&pieces), age)? {
                return Ok(Some(echo));
            }
        }
        Ok(None)
    }

    fn find_erased(&self, db: &Db, chat: &ChatId) -> Result<Option<ErasedMatch>> {
        if self.author.is_person() {
            return Ok(None);
        }
        let earliest = db.now().minus(MAX_LATENESS);
        for letters in [&self.letters, &Letters::of(&without_emoji_names(self.text))] {
            if let Some(piece) = db.erased_piece_with(chat, letters, earliest)? {
                return Ok(Some(ErasedMatch::Same(piece)));
            }
        }
        for age in [Age::Recent, Age::Old] {
            let pieces = db.erased_pieces(chat, age.times(db.now()))?;
            for piece in age.select(&pieces) {
                let sent = Letters::of(&piece.text);
                // What is found here is dropped, so a few letters from long ago are not enough.
                if age == Age::Old && sent.count() < DISTINCTIVE_LETTERS {
                    continue;
                }
                let is_altered = self.is_altered_copy(piece, &sent, age);
                if is_altered && self.is_whole(&sent) {
                    return Ok(Some(ErasedMatch::Altered(piece.id)));
                }
                if is_altered || self.is_part_of(&sent, age) {
                    return Ok(Some(ErasedMatch::Part(piece.id)));
                }
            }
        }
        Ok(None)
    }

    fn find_among(&self, db: &Db, pieces: &[UnechoedPiece], age: Age) -> Result<Option<Echo>> {
        if let Some(piece) = pieces
            .iter()
            .find(|piece| is_same_text(self.text, &piece.text))
        {
            db.mark_piece_echoed(piece.id)?;
            let is_certain = age == Age::Recent && !self.author.is_person();
            return Ok(Some(if is_certain {
                Echo::Certain
            } else {
                Echo::Possible
            }));
        }
        if self.author == Author::MarkedAsOther {
            return Ok(None);
        }
        let mut echo = None;
        for piece in pieces {
            let sent = Letters::of(&piece.text);
            if self.is_altered_copy(piece, &sent, age) {
                // A chance likeness must not stop a reply from being sent again.
                let proves_arrival = sent.count() >= DISTINCTIVE_LETTERS
                    || db.piece_status(piece.id)? == PieceStatus::Sent;
                if proves_arrival && self.is_whole(&sent) {
                    db.mark_piece_echoed(piece.id)?;
                }
                return Ok(Some(Echo::Possible));
            }
            if self.is_part_of(&sent, age) {
                echo = Some(Echo::Possible);
            }
        }
        Ok(echo)
    }

    /// A message that is shorter than the piece may be followed by the rest of it.
    fn is_whole(&self, sent: &Letters) -> bool {
        self.author == Author::Assistant || self.letters.count() >= sent.count()
    }

    /// Whether this is the piece, rewritten or with something added.
    fn is_altered_copy(&self, piece: &UnechoedPiece, sent: &Letters, age: Age) -> bool {
        let is_distinctive = sent.count() >= DISTINCTIVE_LETTERS;
        match self.author {
            // A person who confirms or corrects a reply repeats most of its words.
            author if author.is_person() => is_distinctive && self.letters == *sent,
            Author::Unnamed if age == Age::Old && !is_distinctive => false,
            _ if sent.count() == 0 => !piece.text.is_empty() && self.text.contains(&piece.text),
            _ => sent.are_found_in(&self.letters),
        }
    }

    /// Whether this is what is left of a piece that was cut or split.
    fn is_part_of(&self, sent: &Letters, age: Age) -> bool {
        let min_letters = match (self.author, age) {
            (author, _) if author.is_person() => return false,
            (Author::NeverAnswered, Age::Recent) if self.letters.are_end_of(sent) => return true,
            (Author::NeverAnswered, _) | (Author::Unnamed, Age::Recent) => MIN_PART_LETTERS,
            _ => DISTINCTIVE_LETTERS,
        };
        self.letters.count() >= min_letters && self.letters.are_found_in(sent)
    }
}
