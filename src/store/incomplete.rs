//! New messages that wait for their body or files before they go into the inbox.

use anyhow::Result;
use rusqlite::{Row, params};

use super::{
    chats::chats_of_feed,
    db::{Db, Topic, parsed},
};
use crate::domain::names::ChatId;

#[derive(Debug, Clone)]
pub struct IncompleteMessage {
    pub chat: ChatId,
    /// Its key in the `seen` table.
    pub key: Option<String>,
    /// The JSON that `inbound.messages` yielded.
    pub item: String,
}

/// An incomplete message that is to be worked on now.
pub struct IncompleteHead {
    pub id: i64,
    pub chat: ChatId,
    /// Its voice note takes long, and later messages do not wait for it.
    pub is_postponed: bool,
}

/// Each postponed message that is worked on holds its voice note in memory.
const OLDEST_POSTPONED: &str = "postponed ORDER BY id LIMIT 8";

impl Db<'_> {
    pub fn add_incomplete(&self, message: &IncompleteMessage) -> Result<()> {
        let sql = "INSERT INTO incomplete (chat, key, item) VALUES (?, ?, ?)";
        self.exec(sql, params![&*message.chat, message.key, message.item])?;
        Ok(())
    }

    /// The chats whose later messages have to wait for an incomplete one.
    pub fn chats_with_incomplete(&self) -> Result<Vec<ChatId>> {
        let sql = "SELECT DISTINCT chat FROM incomplete WHERE NOT postponed";
        self.all_skipping_unreadable(sql, [], |row| parsed(row, 0))
    }

    pub fn count_incomplete(&self) -> Result<u32> {
        Ok(self
            .value("SELECT count(*) FROM incomplete", [])?
            .unwrap_or(0))
    }

    pub fn has_incomplete(&self, chat: &ChatId) -> Result<bool> {
        let sql = "SELECT 1 FROM incomplete WHERE chat = ? AND NOT postponed";
        self.exists(sql, [&**chat])
    }

    /// The oldest of each of a feed's chats, and the feed's oldest postponed ones. Oldest first.
    pub fn incomplete_heads(&self, feed: &str) -> Result<Vec<IncompleteHead>> {
        let chats = chats_of_feed(feed);
        let sql = format!(
            "SELECT min(id), chat, FALSE FROM incomplete WHERE {chats} AND NOT postponed GROUP BY chat
             UNION ALL SELECT * FROM (
                 SELECT id, chat, TRUE FROM incomplete WHERE {chats} AND {OLDEST_POSTPONED}
             ) ORDER BY 1"
        );
        let read = |row: &Row| {
            Ok(IncompleteHead {
                id: row.get(0)?,
                chat: parsed(row, 1)?,
                is_postponed: row.get(2)?,
            })
        };
        self.all_skipping_unreadable(&sql, [feed], read)
    }

    /// `None` if the row is gone or cannot be decoded.
    pub fn incomplete(&self, id: i64) -> Result<Option<IncompleteMessage>> {
        let sql = "SELECT chat, key, item FROM incomplete WHERE id = ?";
        let read = |row: &Row| {
            Ok(IncompleteMessage {
                chat: parsed(row, 0)?,
                key: row.get(1)?,
                item: row.get(2)?,
            })
        };
        Ok(self.all_skipping_unreadable(sql, [id], read)?.pop())
    }

    /// Lets later messages pass one. `error` is why its voice note cannot be transcribed now.
    /// Returns false if the row is gone.
    pub fn postpone_incomplete(&self, id: i64, error: Option<&str>) -> Result<bool> {
        self.wake(Topic::Inbox);
        let sql = "UPDATE incomplete SET postponed = 1, error = coalesce(?, error) WHERE id = ?";
        Ok(self.exec(sql, params![error, id])? > 0)
    }

    /// Returns false if the row was gone already.
    pub fn remove_incomplete(&self, id: i64) -> Result<bool> {
        self.wake(Topic::Inbox);
        Ok(self.exec("DELETE FROM incomplete WHERE id = ?", [id])? > 0)
    }
}
