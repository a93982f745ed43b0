//! Looks up in the outbox what the assistant has said in a chat.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::db::{Db, Millis, time};
use crate::domain::names::ChatId;

/// What was said lately is looked for among this many of the newest pieces.
const MAX_SCANNED_PIECES: u32 = 1000;

const MAX_APPROVAL_PIECES: u32 = 100;

/// A piece that the chat's group does not have in its conversation.
#[derive(Debug, Clone)]
pub struct Said {
    pub id: i64,
    pub time: Timestamp,
    pub text: String,
    /// The path of the host's copy of a file.
    pub file: Option<String>,
}

/// A piece of a request for approval.
pub struct ApprovalPiece {
    /// Only the last piece of a request has it.
    pub code: Option<String>,
    pub text: String,
    pub time: Timestamp,
    /// Nothing has been queued for its chat since.
    pub is_last_in_chat: bool,
}

impl Db<'_> {
    /// Newest first.
    pub fn said_unknown_to_model(&self, chat: &ChatId, limit: u32) -> Result<Vec<Said>> {
        let sql = "SELECT id, created, text, file FROM outbox
                   WHERE unknown_to_model AND chat = ? AND outcome IS NOT 'set aside'
                   ORDER BY id DESC LIMIT ?";
        let read = |row: &Row| {
            Ok(Said {
                id: row.get(0)?,
                time: time(row, 1)?,
                text: row.get(2)?,
                file: row.get(3)?,
            })
        };
        self.all_skipping_unreadable(sql, params![&**chat, limit], read)
    }

    /// Marks a chat's pieces as known to its model, up to and including `newest`.
    pub fn mark_known_to_model(&self, chat: &ChatId, newest: i64) -> Result<()> {
        let sql = "UPDATE outbox SET unknown_to_model = 0
                   WHERE unknown_to_model AND chat = ? AND id <= ? AND outcome IS NOT 'set aside'";
        self.exec(sql, params![&**chat, newest])?;
        Ok(())
    }

    /// What was queued for a chat since a time, as far as it is among the latest of all pieces.
    pub fn recently_said(&self, chat: &ChatId, since: Timestamp) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT text FROM outbox WHERE id > (SELECT max(id) FROM outbox) - {MAX_SCANNED_PIECES}
             AND chat = ? AND created >= ?"
        );
        let values = params![&**chat, Millis(since)];
        self.all_skipping_unreadable(&sql, values, |row| row.get(0))
    }

    /// The latest requests for approval in a chat, newest first.
    pub fn approval_pieces(&self, chat: &ChatId) -> Result<Vec<ApprovalPiece>> {
        let sql = format!(
            "SELECT nullif(approval, ''), text, created,
                    id = (SELECT id FROM outbox WHERE +chat = ?1 ORDER BY id DESC LIMIT 1)
             FROM outbox WHERE approval NOT NULL AND chat = ?1
             ORDER BY id DESC LIMIT {MAX_APPROVAL_PIECES}"
        );
        let read = |row: &Row| {
            Ok(ApprovalPiece {
                code: row.get(0)?,
                text: row.get(1)?,
                time: time(row, 2)?,
                is_last_in_chat: row.get(3)?,
            })
        };
        self.all_skipping_unreadable(&sql, [&**chat], read)
    }
}
