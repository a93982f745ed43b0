//! What polling remembers: chats, cursors, and the messages already seen.

use std::collections::HashSet;

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::db::{Db, decoded, parsed};
use crate::domain::{
    names::ChatId,
    text::clip,
    time::{now, timestamp},
};

#[derive(Debug, Clone, Default)]
pub struct Chat {
    /// Absent while no group has the chat.
    pub declared_at: Option<i64>,
    pub primed: bool,
    pub pruned_to: i64,
    pub recent: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listed {
    pub chat: ChatId,
    pub name: Option<String>,
    pub declared: bool,
    pub last_message: Option<jiff::Timestamp>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Position {
    /// JSON.
    pub cursor: Option<String>,
    /// The time of the newest message.
    pub newest: Option<i64>,
}

/// Picks the chats of the feed `?1`, which is one chat or a whole skill.
fn of_feed(feed: &str) -> &'static str {
    if feed.contains(':') {
        "chat = ?1"
    } else {
        "chat > ?1 || ':' AND chat < ?1 || ';'"
    }
}

impl Db<'_> {
    /// Makes these, and only these, the declared chats.
    pub fn declare_chats(&self, chats: &HashSet<&ChatId>) -> Result<()> {
        let before: HashSet<ChatId> = self
            .all(
                "SELECT chat FROM chats WHERE declared_at NOT NULL",
                [],
                |row| parsed(row, 0),
            )?
            .into_iter()
            .collect();
        for chat in before.iter().filter(|chat| !chats.contains(chat)) {
            self.exec(
                "UPDATE chats SET declared_at = NULL, primed = 0, reply = NULL WHERE chat = ?",
                [&**chat],
            )?;
            self.exec("DELETE FROM feeds WHERE feed = ?", [&**chat])?;
        }
        for chat in chats.iter().filter(|chat| !before.contains(**chat)) {
            let sql = "INSERT INTO chats (chat, declared_at) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET declared_at = ?2";
            self.exec(sql, params![&***chat, now()])?;
        }
        Ok(())
    }

    pub fn chat(&self, chat: &ChatId) -> Result<Chat> {
        let chat = self.first(
            "SELECT declared_at, primed, pruned_to, recent FROM chats WHERE chat = ?",
            [&**chat],
            |row| {
                let recent = decoded::<Option<_>>(row, 3)?.unwrap_or_default();
                Ok(Chat {
                    declared_at: row.get(0)?,
                    primed: row.get(1)?,
                    pruned_to: row.get(2)?,
                    recent,
                })
            },
        );
        Ok(chat?.unwrap_or_default())
    }

    /// The most recently active first.
    pub fn list_chats(&self, limit: u32) -> Result<Vec<Listed>> {
        self.all("SELECT chat, name, declared_at NOT NULL, last_at FROM chats ORDER BY last_at DESC LIMIT ?", [limit], |row| {
            let last_message = row.get::<_, Option<i64>>(3)?.map(timestamp);
            Ok(Listed {
                chat: parsed(row, 0)?,
                name: row.get(1)?,
                declared: row.get(2)?,
                last_message,
            })
        })
    }

    /// Records that a chat exists. `reply` is for declared chats only.
    pub fn touch_chat(
        &self,
        chat: &ChatId,
        name: Option<&str>,
        time: i64,
        reply: Option<&str>,
    ) -> Result<()> {
        let sql = "INSERT INTO chats (chat, name, last_at, reply) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
                   SET name = coalesce(?2, name), last_at = max(?3, coalesce(last_at, 0)), reply = coalesce(?4, reply)";
        self.exec(
            sql,
            params![&**chat, name.map(|name| clip(name, 200)), time, reply],
        )
        .map(drop)
    }

    pub fn set_recent(&self, chat: &ChatId, recent: &[String]) -> Result<()> {
        let sql = "INSERT INTO chats (chat, recent) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET recent = ?2";
        self.exec(sql, [&**chat, &serde_json::to_string(recent)?])
            .map(drop)
    }

    /// Marks the first poll of a feed's chats as done, if they were declared before it `began`.
    pub fn prime(&self, feed: &str, began: i64) -> Result<()> {
        let sql = format!(
            "UPDATE chats SET primed = 1 WHERE {} AND NOT primed AND declared_at <= ?2",
            of_feed(feed)
        );
        self.exec(&sql, params![feed, began]).map(drop)
    }

    /// When the first of a feed's chats was declared.
    pub fn declared_at(&self, feed: &str) -> Result<Option<i64>> {
        self.value(
            &format!("SELECT min(declared_at) FROM chats WHERE {}", of_feed(feed)),
            [feed],
        )
    }

    pub fn position(&self, feed: &str) -> Result<Position> {
        let read = |row: &rusqlite::Row| {
            Ok(Position {
                cursor: row.get(0)?,
                newest: row.get(1)?,
            })
        };
        Ok(self
            .first(
                "SELECT cursor, newest FROM feeds WHERE feed = ?",
                [feed],
                read,
            )?
            .unwrap_or_default())
    }

    pub fn set_position(&self, feed: &str, position: &Position) -> Result<()> {
        self.exec(
            "REPLACE INTO feeds VALUES (?, ?, ?)",
            params![feed, position.cursor, position.newest],
        )
        .map(drop)
    }

    /// For a message seen before, whether it still needs its acknowledgement.
    pub fn seen(&self, chat: &ChatId, key: &str) -> Result<Option<bool>> {
        self.value(
            "SELECT ack_due FROM seen WHERE chat = ? AND key = ?",
            [chat, key],
        )
    }

    pub fn mark_seen(
        &self,
        chat: &ChatId,
        key: &str,
        time: Option<i64>,
        ack_due: bool,
    ) -> Result<()> {
        self.exec(
            "REPLACE INTO seen VALUES (?, ?, ?, ?, ?)",
            params![&**chat, key, now(), time, ack_due],
        )
        .map(drop)
    }
}
