//! The history of a group's chat on the web page.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{
    db::{Db, decoded, time},
    inbox::Body,
    queue::ItemId,
};
use crate::domain::{
    ids::MessageId,
    names::{ChatId, TERMINAL},
};

#[derive(Debug, Serialize, Deserialize)]
pub struct ChatEntry {
    /// As in the queue.
    pub id: ItemId,
    pub time: Timestamp,
    /// The assistant said it, and not the owner.
    pub own: bool,
    pub text: String,
    /// Paths inside the sandbox.
    pub files: Vec<String>,
    /// No turn has dealt with this message yet.
    pub waiting: bool,
    /// Why the message waits, or was not answered.
    pub error: Option<String>,
}

fn read_message(row: &Row) -> rusqlite::Result<ChatEntry> {
    let body: Body = decoded(row, 1)?;
    Ok(ChatEntry {
        id: ItemId::Message(MessageId(row.get(4)?)),
        time: time(row, 0)?,
        own: false,
        text: body.text,
        files: body.files,
        waiting: row.get(2)?,
        error: row.get(3)?,
    })
}

fn read_reply(row: &Row) -> rusqlite::Result<ChatEntry> {
    Ok(ChatEntry {
        id: ItemId::Reply(row.get(3)?),
        time: time(row, 0)?,
        own: true,
        text: row.get(1)?,
        files: Vec::from_iter(row.get::<_, Option<String>>(2)?),
        waiting: false,
        error: None,
    })
}

impl Db<'_> {
    /// The latest entries, oldest first. What a group with no chats has said unasked is among them.
    pub fn page_chat(&self, group: &str, limit: u32) -> Result<Vec<ChatEntry>> {
        let page = ChatId::of_page(group);
        let latest = "chat GLOB 'terminal:*' AND chat = ? ORDER BY id DESC LIMIT ?";
        let mut entries = Vec::new();
        for chat in [&page, &ChatId::new(TERMINAL, group)] {
            let sql = format!("SELECT created, text, file, id FROM outbox WHERE {latest}");
            let values = params![&**chat, limit];
            entries.extend(self.all_skipping_unreadable(&sql, values, read_reply)?);
        }
        let sql =
            format!("SELECT received, body, handled IS NULL, error, id FROM inbox WHERE {latest}");
        let values = params![&*page, limit];
        entries.extend(self.all_skipping_unreadable(&sql, values, read_message)?);
        entries.reverse();
        entries.sort_by_key(|entry| entry.time);
        Ok(entries.split_off(entries.len().saturating_sub(limit as usize)))
    }
}
