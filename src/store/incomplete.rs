//! New messages that wait for their body or files before they go into the inbox.

use anyhow::Result;
use rusqlite::{Row, params};

use super::{
    chats::chats_of_feed,
    db::{Db, parsed},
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

/// The oldest incomplete message of a chat.
pub struct IncompleteHead {
    pub id: i64,
    pub chat: ChatId,
}

impl Db<'_> {
    pub fn add_incomplete(&self, message: &IncompleteMessage) -> Result<()> {
        let sql = "INSERT INTO incomplete (chat, key, item) VALUES (?, ?, ?)";
        self.exec(sql, params![&*message.chat, message.key, message.item])?;
        Ok(())
    }

    pub fn has_incomplete(&self, chat: &ChatId) -> Result<bool> {
        let sql = "SELECT 1 FROM incomplete WHERE chat = ?";
        Ok(self.value::<bool>(sql, [&**chat])?.is_some())
    }

    /// One for each of a feed's chats that has any, oldest first.
    pub fn incomplete_heads(&self, feed: &str) -> Result<Vec<IncompleteHead>> {
        let chats = chats_of_feed(feed);
        let sql =
            format!("SELECT min(id), chat FROM incomplete WHERE {chats} GROUP BY chat ORDER BY 1");
        let read = |row: &Row| {
            Ok(IncompleteHead {
                id: row.get(0)?,
                chat: parsed(row, 1)?,
            })
        };
        self.all_readable(&sql, [feed], read, |_, _| Ok(()))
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
        Ok(self.all_readable(sql, [id], read, |_, _| Ok(()))?.pop())
    }

    /// Returns false if the row was gone already.
    pub fn remove_incomplete(&self, id: i64) -> Result<bool> {
        Ok(self.exec("DELETE FROM incomplete WHERE id = ?", [id])? > 0)
    }
}
