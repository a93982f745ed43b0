//! What polling remembers: chats, the positions of feeds, and the messages already seen.
//!
//! A feed is named by its chat, or by its skill if it serves all of the skill's chats.

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::db::{Db, Millis, decoded, optional_time, parsed, time};
use crate::domain::{message::names_a_thread, names::ChatId};

#[derive(Debug, Clone, Default)]
pub struct ChatState {
    /// Absent while no group has the chat.
    pub declared_at: Option<Timestamp>,
    /// The chat's feed has read all that was there when the chat was declared.
    pub past_history: bool,
    /// The messages up to this time may have been removed from `seen`.
    pub pruned_to: Timestamp,
    /// The digests of the last listed messages that had no id, time or cursor.
    pub recent_digests: Vec<String>,
}

/// A chat, as it is shown in a list.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ChatSummary {
    pub chat: ChatId,
    pub name: Option<String>,
    pub declared: bool,
    pub last_message: Option<Timestamp>,
}

/// How far a feed has been read.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FeedPosition {
    /// JSON for `$cursor`.
    pub cursor: Option<String>,
    /// The time of the newest message.
    pub newest: Option<Timestamp>,
}

/// The messages of some senders that wait for a turn in one chat.
#[derive(Debug, Clone, Copy, Default)]
pub struct Backlog {
    pub count: u32,
    /// When the last of them was received.
    pub newest: Timestamp,
}

/// Whether the server still has to be told that a message was received.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ack {
    Due,
    NotDue,
}

/// What is remembered of a message that a poll has listed.
pub struct Seen {
    pub ack: Ack,
    /// When it was marked as seen.
    pub at: Timestamp,
    /// Stands for its text at that time.
    pub version: Option<String>,
}

/// The SQL condition that selects the chats of the feed `?1`.
pub(super) fn chats_of_feed(feed: &str) -> &'static str {
    let is_one_chat = feed.contains(':');
    if is_one_chat {
        "chat = ?1"
    } else {
        // The range selects the chats that start with `skill:`, since `;` follows `:` in ASCII.
        "chat > ?1 || ':' AND chat < ?1 || ';'"
    }
}

/// A column that cannot be decoded gets the value that lets no history through.
fn read_chat_state(row: &Row, now: Timestamp) -> rusqlite::Result<ChatState> {
    let recent_digests: rusqlite::Result<Option<Vec<String>>> = decoded(row, 3);
    let declared_at = optional_time(row, 0).unwrap_or(Some(now));
    Ok(ChatState {
        declared_at,
        past_history: row.get(1)?,
        pruned_to: time(row, 2).unwrap_or(declared_at.unwrap_or(now)),
        recent_digests: recent_digests.ok().flatten().unwrap_or_default(),
    })
}

fn warn_of_unreadable(_: &Row, error: &str) -> Result<()> {
    tracing::warn!(error, "a chat or a feed's position was left out");
    Ok(())
}

fn read_summary(row: &Row) -> rusqlite::Result<ChatSummary> {
    Ok(ChatSummary {
        chat: parsed(row, 0)?,
        name: row.get(1)?,
        declared: row.get(2)?,
        last_message: optional_time(row, 3)?,
    })
}

fn read_position(row: &Row) -> rusqlite::Result<FeedPosition> {
    Ok(FeedPosition {
        cursor: row.get(0)?,
        newest: optional_time(row, 1)?,
    })
}

impl Db<'_> {
    /// Makes these, and only these, the declared chats.
    pub fn declare_chats(&self, chats: &HashSet<&ChatId>) -> Result<()> {
        let sql = "SELECT chat FROM chats WHERE declared_at NOT NULL";
        let declared = self.all_readable(sql, [], |row| parsed(row, 0), warn_of_unreadable)?;
        let declared: HashSet<ChatId> = HashSet::from_iter(declared);
        for chat in &declared {
            if !chats.contains(chat) {
                self.undeclare_chat(chat)?;
            }
        }
        for &chat in chats {
            if !declared.contains(chat) {
                self.declare_chat(chat)?;
            }
        }
        Ok(())
    }

    fn declare_chat(&self, chat: &ChatId) -> Result<()> {
        let sql = "INSERT INTO chats (chat, declared_at) VALUES (?1, ?2)
                   ON CONFLICT DO UPDATE SET declared_at = ?2";
        self.exec(sql, params![&**chat, Millis(self.now())])?;
        Ok(())
    }

    fn undeclare_chat(&self, chat: &ChatId) -> Result<()> {
        let sql = "UPDATE chats SET declared_at = NULL, primed = 0, reply = NULL WHERE chat = ?";
        self.exec(sql, [&**chat])?;
        self.exec("DELETE FROM feeds WHERE feed = ?", [&**chat])?;
        self.exec("DELETE FROM incomplete WHERE chat = ?", [&**chat])?;
        Ok(())
    }

    pub fn chat_state(&self, chat: &ChatId) -> Result<ChatState> {
        let sql = "SELECT declared_at, primed,
                       max(pruned_to, iif(declared_at <= declared_by, declared_at, 0)), recent
                   FROM chats LEFT JOIN unread_history WHERE chat = ?";
        let state = self.first(sql, [&**chat], |row| read_chat_state(row, self.now()))?;
        Ok(state.unwrap_or_default())
    }

    /// The most recently active first.
    pub fn list_chats(&self, limit: u32) -> Result<Vec<ChatSummary>> {
        let sql = "SELECT chat, name, declared_at NOT NULL, last_at FROM chats
                   ORDER BY last_at DESC LIMIT ?";
        self.all_readable(sql, [limit], read_summary, warn_of_unreadable)
    }

    /// Records that a chat exists, and had a message at `time`. `reply` is the JSON for `$reply`,
    /// and is only for declared chats. One in a thread does not replace one outside of threads, so
    /// that a reminder does not land in whichever thread was last.
    pub fn record_chat_activity(
        &self,
        chat: &ChatId,
        name: Option<&str>,
        time: Timestamp,
        reply: Option<&str>,
    ) -> Result<()> {
        let is_kept_out =
            reply.is_some_and(names_a_thread) && self.replies_outside_threads(chat)?;
        let reply = reply.filter(|_| !is_kept_out);
        let sql = "INSERT INTO chats (chat, name, last_at, reply) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET
                       name = coalesce(?2, name),
                       last_at = max(?3, coalesce(last_at, 0)),
                       reply = coalesce(?4, reply)";
        self.exec(sql, params![&**chat, name, Millis(time), reply])?;
        Ok(())
    }

    /// Whether the chat has a `$reply`, and that names no thread.
    fn replies_outside_threads(&self, chat: &ChatId) -> Result<bool> {
        let sql = "SELECT reply FROM chats WHERE chat = ? AND json_valid(reply)";
        let reply: Option<String> = self.value(sql, [&**chat])?;
        Ok(reply.is_some_and(|reply| !names_a_thread(&reply)))
    }

    pub fn set_recent_digests(&self, chat: &ChatId, digests: &[String]) -> Result<()> {
        let sql = "INSERT INTO chats (chat, recent) VALUES (?1, ?2)
                   ON CONFLICT DO UPDATE SET recent = ?2";
        self.exec(sql, [&**chat, &serde_json::to_string(digests)?])?;
        Ok(())
    }

    /// Marks as past their history those of a feed's chats that were declared by `declared_by`.
    pub fn mark_past_history(&self, feed: &str, declared_by: Timestamp) -> Result<()> {
        let chats = chats_of_feed(feed);
        let sql = format!(
            "UPDATE chats SET primed = 1 WHERE {chats} AND NOT primed AND declared_at <= ?2"
        );
        self.exec(&sql, params![feed, Millis(declared_by)])?;
        Ok(())
    }

    /// When the first of a feed's chats was declared.
    pub fn feed_declared_at(&self, feed: &str) -> Result<Option<Timestamp>> {
        let chats = chats_of_feed(feed);
        let sql = format!("SELECT min(declared_at) FROM chats WHERE {chats}");
        let read = |row: &Row| optional_time(row, 0);
        let mut times = self.all_readable(&sql, [feed], read, warn_of_unreadable)?;
        Ok(times.pop().flatten())
    }

    /// Sets to `time` those times of a feed and its chats that lie in the future. They were written
    /// while the clock was ahead.
    pub fn correct_future_times(&self, feed: &str, time: Timestamp) -> Result<()> {
        let chats = chats_of_feed(feed);
        // Polls from a time in the future did not list the chat's history, so `seen` lacks it.
        let declared = format!(
            "UPDATE chats SET declared_at = ?2, pruned_to = iif(primed, ?2, pruned_to)
             WHERE {chats} AND declared_at > ?3"
        );
        let pruned = format!("UPDATE chats SET pruned_to = ?2 WHERE {chats} AND pruned_to > ?3");
        let active = format!("UPDATE chats SET last_at = ?2 WHERE {chats} AND last_at > ?3");
        let position = "UPDATE feeds SET newest = ?2 WHERE feed = ?1 AND newest > ?3";
        for sql in [&declared, &pruned, &active, position] {
            self.exec(sql, params![feed, Millis(time), Millis(self.now())])?;
        }
        Ok(())
    }

    pub fn feed_position(&self, feed: &str) -> Result<FeedPosition> {
        let sql = "SELECT cursor, newest FROM feeds WHERE feed = ?";
        let mut positions = self.all_readable(sql, [feed], read_position, warn_of_unreadable)?;
        Ok(positions.pop().unwrap_or_default())
    }

    pub fn backlog(&self, group: &str, chat: &str, senders: &[String]) -> Result<Backlog> {
        let sql = "SELECT count(*), coalesce(max(received), 0) FROM inbox
                   WHERE handled IS NULL AND kind = 'turn' AND grp = ? AND chat = ?
                   AND task IS NULL AND sender IN (SELECT value FROM json_each(?))";
        let read = |row: &Row| {
            Ok(Backlog {
                count: row.get(0)?,
                newest: time(row, 1).unwrap_or_default(),
            })
        };
        let values = [group, chat, &serde_json::to_string(senders)?];
        Ok(self.first(sql, values, read)?.unwrap_or_default())
    }

    pub fn set_feed_position(&self, feed: &str, position: &FeedPosition) -> Result<()> {
        let values = params![feed, position.cursor, position.newest.map(Millis)];
        self.exec("REPLACE INTO feeds VALUES (?, ?, ?)", values)?;
        Ok(())
    }

    pub fn seen(&self, chat: &ChatId, key: &str) -> Result<Option<Seen>> {
        let sql = "SELECT ack_due, at, version FROM seen WHERE chat = ? AND key = ?";
        self.first(sql, [chat, key], |row| {
            Ok(Seen {
                ack: if row.get(0)? { Ack::Due } else { Ack::NotDue },
                at: time(row, 1).unwrap_or_default(),
                version: row.get(2).unwrap_or_default(),
            })
        })
    }

    /// `time` is the message's own time. The first `version` of a message stays.
    pub fn mark_seen(
        &self,
        chat: &ChatId,
        key: &str,
        time: Option<Timestamp>,
        ack: Ack,
        version: Option<&str>,
    ) -> Result<()> {
        let sql = "INSERT INTO seen VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                   ON CONFLICT DO UPDATE SET at = ?3, time = ?4, ack_due = ?5";
        let now = Millis(self.now());
        let is_due = ack == Ack::Due;
        self.exec(
            sql,
            params![&**chat, key, now, time.map(Millis), is_due, version],
        )?;
        Ok(())
    }

    pub fn chat_name(&self, chat: &ChatId) -> Result<Option<String>> {
        let sql = "SELECT name FROM chats WHERE chat = ?";
        let name = self.first(sql, [&**chat], |row| Ok(row.get(0).unwrap_or_default()))?;
        Ok(name.flatten())
    }
}
