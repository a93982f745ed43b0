//! All that the assistant says, until its chat has it.

use std::{ops::RangeInclusive, path::PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{
    chats::chats_of_feed,
    db::{Db, Millis, Topic, parsed, time},
};
use crate::domain::{
    message::{MAX_DELAY, Outgoing},
    names::ChatId,
    time::TimeExt,
};

/// A part of a reply that is sent as one message.
#[derive(Debug, Clone)]
pub struct Piece {
    pub id: i64,
    pub chat: ChatId,
    pub text: String,
    /// JSON for `$reply`.
    pub reply: Option<String>,
    pub file: Option<PathBuf>,
    pub created: Timestamp,
    /// How often it was given to the server.
    pub attempts: u32,
    /// The earliest time for the next try.
    pub not_before: Timestamp,
    /// Why the last try failed.
    pub error: Option<String>,
    late_text: Option<String>,
}

impl Piece {
    /// The piece as it is to be sent at that time.
    pub fn as_of(&self, now: Timestamp) -> Self {
        let mut piece = self.clone();
        if let Some(late_text) = piece.late_text.take()
            && now.elapsed_since(self.created) > MAX_DELAY
        {
            piece.text = late_text;
        }
        piece
    }
}

/// What became of a piece.
#[derive(Debug, PartialEq)]
pub enum PieceStatus {
    Sent,
    /// With the error so far, if any.
    Waiting(Option<String>),
    SetAside(String),
}

/// A piece that was given to the server, and has not been seen in its chat yet.
pub struct UnechoedPiece {
    pub id: i64,
    pub text: String,
}

impl UnechoedPiece {
    pub(super) fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            text: row.get(1)?,
        })
    }
}

/// A notice about a piece that keeps failing.
pub struct Notice {
    /// JSON for `$reply`: that of the chat's last message.
    pub reply: Option<String>,
}

const SELECT_PIECES: &str = "SELECT id, chat, text, reply, file, created, attempts, not_before, error, late_text FROM outbox";

fn read_piece(row: &Row) -> rusqlite::Result<Piece> {
    let file: Option<String> = row.get(4)?;
    Ok(Piece {
        id: row.get(0)?,
        chat: parsed(row, 1)?,
        text: row.get(2)?,
        reply: row.get(3)?,
        file: file.map(PathBuf::from),
        created: time(row, 5)?,
        attempts: row.get(6)?,
        not_before: time(row, 7)?,
        error: row.get(8)?,
        late_text: row.get(9)?,
    })
}

fn read_piece_status(row: &Row) -> rusqlite::Result<PieceStatus> {
    let outcome: Option<String> = row.get(0)?;
    let error: Option<String> = row.get(1)?;
    Ok(match (outcome, error) {
        (None, error) => PieceStatus::Waiting(error),
        (Some(_), Some(error)) => PieceStatus::SetAside(error),
        (Some(_), None) => PieceStatus::Sent,
    })
}

fn valid_time(milliseconds: i64) -> Option<Timestamp> {
    Timestamp::from_millisecond(milliseconds).ok()
}

impl Db<'_> {
    /// Queues each piece of a message, and returns the id of the last. The web page reads these
    /// very rows, so a piece for it counts as sent.
    pub fn post(&self, message: &Outgoing) -> Result<Option<i64>> {
        let sql = "INSERT INTO outbox
                       (chat, text, reply, file, created, unknown_to_model, late_text, is_alert,
                        outcome, echoed)
                   VALUES (
                       ?1, ?2, coalesce(?3, (SELECT reply FROM chats WHERE chat = ?1)),
                       ?4, ?5, ?6, ?7, ?8, iif(?9, 'sent', NULL), ?9
                   )";
        let mut last_id = None;
        for text in &message.pieces {
            self.wake(Topic::Outbox);
            let values = params![
                &*message.chat,
                text,
                message.reply,
                message.file,
                Millis(self.now()),
                message.is_unknown_to_model,
                message.late_text.as_ref().filter(|_| last_id.is_none()),
                message.is_alert,
                message.chat.is_page()
            ];
            last_id = Some(self.insert(sql, values)?);
        }
        if let Some(code) = &message.approval {
            // The earlier pieces are marked with an empty code.
            self.exec(
                "UPDATE outbox SET approval = iif(id = ?2, ?1, '') WHERE id > ?2 - ?3",
                params![code, last_id, i64::try_from(message.pieces.len())?],
            )?;
        }
        Ok(last_id)
    }

    /// The oldest unsent piece of each of a skill's chats.
    pub fn outbox_heads(&self, skill: &str) -> Result<Vec<Piece>> {
        let chats = chats_of_feed(skill);
        let sql = format!(
            "{SELECT_PIECES} WHERE id IN (
                 SELECT min(id) FROM outbox WHERE outcome IS NULL AND {chats} GROUP BY chat
             )
             ORDER BY id"
        );
        self.readable_pieces(&sql, [skill], read_piece)
    }

    /// Sets aside the rows that cannot be read. The first column must be the id.
    fn readable_pieces<T>(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
        read: impl Fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.all_readable(sql, values, read, |row, error| {
            self.set_piece_aside(row.get(0)?, error)
        })
    }

    /// The chats that start with `prefix`, and for which pieces wait, by their oldest piece.
    pub fn chats_with_pieces(&self, prefix: &str) -> Result<Vec<ChatId>> {
        // No character sorts after char(1114111).
        let sql = "SELECT min(id), chat FROM outbox
                   WHERE outcome IS NULL AND chat > ?1 AND chat < ?1 || char(1114111)
                   GROUP BY chat ORDER BY 1";
        self.readable_pieces(sql, [prefix], |row| parsed(row, 1))
    }

    /// The files of the pieces that wait, or that were set aside and may be retried.
    pub fn unsent_files(&self) -> Result<Vec<PathBuf>> {
        let sql = "SELECT id, file FROM outbox
                   WHERE file NOT NULL AND outcome IS NOT 'sent' AND NOT dropped";
        self.readable_pieces(sql, [], |row| Ok(row.get::<_, String>(1)?.into()))
    }

    /// Returns the texts that wait for a terminal, and marks them as sent.
    pub fn take_pieces(&self, chat: &ChatId) -> Result<Vec<String>> {
        let sql = format!("{SELECT_PIECES} WHERE outcome IS NULL AND chat = ? ORDER BY id");
        let read = |row: &Row| Ok(read_piece(row)?.as_of(self.now()).text);
        let texts = self.readable_pieces(&sql, [&**chat], read)?;
        let sql =
            "UPDATE outbox SET outcome = 'sent', echoed = 1 WHERE outcome IS NULL AND chat = ?";
        self.exec(sql, [&**chat])?;
        Ok(texts)
    }

    /// How many pieces wait for one chat, or for all.
    pub fn outbox_depth(&self, chat: Option<&ChatId>) -> Result<u32> {
        let sql = "SELECT count(*) FROM outbox WHERE outcome IS NULL AND chat = coalesce(?, chat)";
        let chat = chat.map(|chat| &**chat);
        Ok(self.value(sql, [chat])?.unwrap_or(0))
    }

    /// A piece that is no longer stored counts as sent.
    pub fn piece_status(&self, id: i64) -> Result<PieceStatus> {
        let sql = "SELECT outcome, error FROM outbox WHERE id = ?";
        Ok(self
            .first(sql, [id], read_piece_status)?
            .unwrap_or(PieceStatus::Sent))
    }

    pub fn has_piece(&self, id: i64) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM outbox WHERE id = ?)";
        Ok(self.value(sql, [id])? == Some(true))
    }

    /// Records an attempt before it is made. Returns false if the piece no longer waits, as when
    /// its echo has shown that an earlier attempt arrived.
    pub fn begin_send(&self, id: i64) -> Result<bool> {
        let sql = "UPDATE outbox SET attempts = attempts + 1, tried = ?, sending = 1
                   WHERE id = ? AND outcome IS NULL";
        Ok(self.exec(sql, params![Millis(self.now()), id])? > 0)
    }

    /// Records a notice about a piece before it is tried, so that its echo is recognised. It takes
    /// the place of any earlier one. `None` if the piece no longer waits.
    pub fn begin_notice(&self, piece: i64, text: &str) -> Result<Option<Notice>> {
        let sql = "INSERT OR REPLACE INTO outbox
                       (notice_for, chat, text, reply, created, tried, attempts, outcome)
                   SELECT id, chat, ?2, (SELECT reply FROM chats WHERE chat = piece.chat),
                          ?3, ?3, 1, 'sent'
                   FROM outbox AS piece WHERE id = ?1 AND outcome IS NULL
                   RETURNING reply";
        let values = params![piece, text, Millis(self.now())];
        self.first(sql, values, |row| Ok(Notice { reply: row.get(0)? }))
    }

    /// When a notice about a piece was last tried.
    pub fn last_notice(&self, piece: i64) -> Result<Option<Timestamp>> {
        let sql = "SELECT tried FROM outbox WHERE notice_for = ?";
        Ok(self.value(sql, [piece])?.and_then(valid_time))
    }

    /// When the last try was made at any piece of a chat that is now set aside.
    pub fn last_piece_set_aside(&self, chat: &ChatId) -> Result<Option<Timestamp>> {
        let sql = "SELECT max(tried) FROM outbox
                   WHERE outcome = 'set aside' AND NOT dropped AND chat = ?";
        Ok(self.value(sql, [&**chat])?.and_then(valid_time))
    }

    pub fn mark_piece_sent(&self, id: i64) -> Result<()> {
        self.wake(Topic::Outbox);
        let sql =
            "UPDATE outbox SET outcome = 'sent', error = NULL WHERE id = ? AND outcome IS NULL";
        self.exec(sql, [id])?;
        Ok(())
    }

    /// Makes a piece wait until `not_before`, and its chat with it.
    pub fn postpone_piece(&self, id: i64, error: &str, not_before: Timestamp) -> Result<()> {
        self.wake(Topic::Outbox);
        let sql = "UPDATE outbox SET error = ?, not_before = ?, sending = 0
                   WHERE id = ? AND outcome IS NULL";
        self.exec(sql, params![error, Millis(not_before), id])?;
        Ok(())
    }

    pub fn set_piece_aside(&self, id: i64, error: &str) -> Result<()> {
        self.wake(Topic::Outbox);
        let sql = "UPDATE outbox SET outcome = 'set aside', error = ?, sending = 0
                   WHERE id = ? AND outcome IS NULL";
        self.exec(sql, params![error, id])?;
        Ok(())
    }

    /// Makes every waiting piece due now.
    pub fn retry_sends(&self) -> Result<()> {
        self.wake(Topic::Outbox);
        let sql = "UPDATE outbox SET not_before = 0 WHERE outcome IS NULL AND not_before > 0";
        self.exec(sql, [])?;
        Ok(())
    }

    /// A chat's pieces with no echo whose last attempt was within `tried`, oldest first. A piece
    /// that has a text for being late is listed with each of its two texts.
    pub fn unechoed_pieces(
        &self,
        chat: &ChatId,
        tried: RangeInclusive<Timestamp>,
    ) -> Result<Vec<UnechoedPiece>> {
        let sql = "WITH unechoed AS (
                       SELECT id, text, late_text FROM outbox
                       WHERE NOT echoed AND chat = ? AND tried >= ? AND tried <= ?
                   )
                   SELECT id, text FROM unechoed
                   UNION ALL SELECT id, late_text FROM unechoed WHERE late_text NOT NULL
                   ORDER BY id";
        let values = params![&**chat, Millis(*tried.start()), Millis(*tried.end())];
        self.readable_pieces(sql, values, UnechoedPiece::read)
    }

    /// Records that a piece was seen in its chat. It then counts as sent, whatever its server said.
    pub fn mark_piece_echoed(&self, id: i64) -> Result<()> {
        self.wake(Topic::Outbox);
        let sql = "UPDATE outbox SET echoed = 1, outcome = 'sent', error = NULL WHERE id = ?";
        self.exec(sql, [id])?;
        Ok(())
    }
}
