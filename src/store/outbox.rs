//! All that the assistant says, until its chat has it.

use std::{ops::RangeInclusive, path::PathBuf};

use anyhow::Result;
use rusqlite::{Row, params};

use super::db::{Db, Millis, Topic, parsed};
use crate::domain::{message::Outgoing, names::ChatId, time::now};

/// How long after a send its echo may come.
const ECHO_WINDOW: i64 = 10 * 60_000;

#[derive(Debug, Clone)]
pub struct Piece {
    pub id: i64,
    pub chat: ChatId,
    pub text: String,
    /// JSON for `$reply`.
    pub reply: Option<String>,
    pub file: Option<PathBuf>,
    pub created: i64,
    pub attempts: u32,
    pub not_before: i64,
    pub error: Option<String>,
}

/// What became of a piece.
#[derive(Debug, PartialEq)]
pub enum Fate {
    Sent,
    /// With the error so far, if any.
    Waiting(Option<String>),
    SetAside(String),
}

const COLUMNS: &str = "id, chat, text, reply, file, created, attempts, not_before, error";

fn piece(row: &Row) -> rusqlite::Result<Piece> {
    Ok(Piece {
        id: row.get(0)?,
        chat: parsed(row, 1)?,
        text: row.get(2)?,
        reply: row.get(3)?,
        file: row.get::<_, Option<String>>(4)?.map(Into::into),
        created: row.get(5)?,
        attempts: row.get(6)?,
        not_before: row.get(7)?,
        error: row.get(8)?,
    })
}

impl Db<'_> {
    /// Queues each piece of a message, and returns the id of the last.
    pub fn post(&self, message: &Outgoing) -> Result<Option<i64>> {
        let sql = "INSERT INTO outbox (chat, text, reply, file, created)
                   VALUES (?1, ?2, coalesce(?3, (SELECT reply FROM chats WHERE chat = ?1)), ?4, ?5)";
        let mut last = None;
        for text in &message.pieces {
            self.wake(Topic::Outbox);
            let values = params![
                &*message.chat,
                text,
                message.reply,
                message.file,
                Millis(self.now())
            ];
            last = Some(self.insert(sql, values)?);
        }
        Ok(last)
    }

    /// The oldest unsent piece of each of a skill's chats.
    pub fn outbox_heads(&self, skill: &str) -> Result<Vec<Piece>> {
        let heads = "SELECT min(id) FROM outbox WHERE outcome IS NULL AND chat > ?1 || ':' AND chat < ?1 || ';' GROUP BY chat";
        self.all(
            &format!("SELECT {COLUMNS} FROM outbox WHERE id IN ({heads}) ORDER BY id"),
            [skill],
            piece,
        )
    }

    /// Hands over all that waits for a terminal.
    pub fn take_pieces(&self, chat: &ChatId) -> Result<Vec<String>> {
        let texts = self.all(
            "SELECT text FROM outbox WHERE outcome IS NULL AND chat = ? ORDER BY id",
            [&**chat],
            |row| row.get(0),
        )?;
        self.exec(
            "UPDATE outbox SET outcome = 'sent', echoed = 1 WHERE outcome IS NULL AND chat = ?",
            [&**chat],
        )?;
        Ok(texts)
    }

    pub fn outbox_depth(&self, chat: Option<&ChatId>) -> Result<u32> {
        let sql = "SELECT count(*) FROM outbox WHERE outcome IS NULL AND chat = coalesce(?, chat)";
        Ok(self.value(sql, [chat.map(|chat| &**chat)])?.unwrap_or(0))
    }

    /// Records a try before it is made. False if the piece's echo has shown that none is needed.
    pub fn begin_send(&self, id: i64) -> Result<bool> {
        let sql =
            "UPDATE outbox SET attempts = attempts + 1, tried = ? WHERE id = ? AND outcome IS NULL";
        Ok(self.exec(sql, [now(), id])? > 0)
    }

    /// `not_before` matters only to a piece that is still waiting.
    pub fn end_send(&self, id: i64, fate: &Fate, not_before: i64) -> Result<()> {
        self.wake(Topic::Outbox);
        let (outcome, error) = match fate {
            Fate::Sent => (Some("sent"), None),
            Fate::Waiting(error) => (None, error.as_ref()),
            Fate::SetAside(error) => (Some("set aside"), Some(error)),
        };
        let sql = "UPDATE outbox SET outcome = ?, error = ?, not_before = ? WHERE id = ? AND outcome IS NULL";
        self.exec(sql, params![outcome, error, not_before, id])
            .map(drop)
    }

    pub fn fate(&self, id: i64) -> Result<Fate> {
        let read = |row: &Row| {
            Ok((
                row.get::<_, Option<String>>(0)?,
                row.get::<_, Option<String>>(1)?,
            ))
        };
        Ok(
            match self.first("SELECT outcome, error FROM outbox WHERE id = ?", [id], read)? {
                Some((None, error)) => Fate::Waiting(error),
                Some((Some(_), Some(error))) => Fate::SetAside(error),
                _ => Fate::Sent,
            },
        )
    }

    /// A reload may have mended what made sends fail.
    pub fn retry_sends(&self) -> Result<()> {
        self.wake(Topic::Outbox);
        self.exec(
            "UPDATE outbox SET not_before = 0 WHERE outcome IS NULL AND not_before > 0",
            [],
        )
        .map(drop)
    }

    /// Takes a message that was `written` within these times as the echo of one send that `matches` it, if there is one.
    /// An echo also proves that an unclear send arrived.
    pub fn claim_echo(
        &self,
        chat: &ChatId,
        written: RangeInclusive<i64>,
        matches: impl Fn(&str) -> bool,
    ) -> Result<bool> {
        let sql =
            "SELECT id, text FROM outbox WHERE NOT echoed AND chat = ?1 AND tried <= ?2 + 60000
                   AND tried >= ?3 ORDER BY id";
        let sent = self.all(
            sql,
            params![&**chat, written.end(), written.start() - ECHO_WINDOW],
            |row| Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?)),
        )?;
        let Some((id, _)) = sent.iter().find(|(_, text)| matches(text)) else {
            return Ok(false);
        };
        self.wake(Topic::Outbox);
        self.exec(
            "UPDATE outbox SET echoed = 1, outcome = 'sent', error = NULL WHERE id = ?",
            [id],
        )?;
        Ok(true)
    }
}
