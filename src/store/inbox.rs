//! Chat messages, due schedules and terminal input, until a turn has handled them.

use anyhow::Result;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::db::{Db, Topic, decoded, parsed};
use crate::{
    config::desired::Desired,
    domain::{
        names::{ChatId, Name},
        time::now,
    },
};

/// The longest text of one message.
pub const MAX_TEXT: usize = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Starts a turn.
    Turn,
    /// Waits for the next turn in its chat.
    Context,
    /// For the host; no agent sees it.
    Command,
}

#[derive(Debug, Clone)]
pub struct Message {
    pub group: Name,
    pub chat: ChatId,
    /// The schedule that this is a run of.
    pub task: Option<String>,
    /// The id on the chat's skill.
    pub sender: String,
    pub time: jiff::Timestamp,
    pub body: Body,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Body {
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Paths inside the sandbox.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// JSON for `$reply`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub isolated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Stored {
    pub id: i64,
    pub kind: Kind,
    pub received: i64,
    pub attempts: u32,
    pub noticed: bool,
    pub not_before: i64,
    pub message: Message,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome<'a> {
    Answered,
    /// Dealt with, though not by an answer: context, a command, a gate that found nothing.
    Passed,
    Stopped,
    SetAside(&'a str),
}

/// Something that was given up on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SetAside {
    pub chat: ChatId,
    pub error: String,
}

const COLUMNS: &str =
    "id, kind, received, attempts, noticed, not_before, grp, chat, task, sender, time, body";

fn stored(row: &Row) -> rusqlite::Result<Stored> {
    let kind = match row.get_ref(1)?.as_str()? {
        "turn" => Kind::Turn,
        "context" => Kind::Context,
        _ => Kind::Command,
    };
    let (group, chat, body) = (parsed(row, 6)?, parsed(row, 7)?, decoded(row, 11)?);
    let message = Message {
        group,
        chat,
        task: row.get(8)?,
        sender: row.get(9)?,
        time: super::db::time(row, 10)?,
        body,
    };
    let (attempts, noticed, not_before) = (row.get(3)?, row.get(4)?, row.get(5)?);
    Ok(Stored {
        id: row.get(0)?,
        kind,
        received: row.get(2)?,
        attempts,
        noticed,
        not_before,
        message,
    })
}

impl Db<'_> {
    pub fn receive(&self, kind: Kind, message: &Message) -> Result<i64> {
        let (kind, topic) = match kind {
            Kind::Turn => ("turn", Some(Topic::Inbox)),
            Kind::Command => ("command", Some(Topic::Commands)),
            Kind::Context => ("context", None),
        };
        if let Some(topic) = topic {
            self.wake(topic);
        }
        let Message {
            group,
            chat,
            task,
            sender,
            time,
            body,
        } = message;
        let sql = "INSERT INTO inbox (grp, chat, kind, task, sender, time, body, received) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        self.exec(
            sql,
            params![
                &**group,
                &**chat,
                kind,
                task,
                sender,
                super::db::Millis(*time),
                serde_json::to_string(body)?,
                now()
            ],
        )?;
        Ok(self.value("SELECT last_insert_rowid()", [])?.unwrap_or(0))
    }

    /// The oldest waiting row of each chat, oldest first. A group's commands, such as `/new`, go before.
    pub fn inbox_heads(&self) -> Result<Vec<Stored>> {
        let heads = "SELECT min(id) FROM inbox WHERE handled IS NULL AND kind = 'turn'
                     AND grp NOT IN (SELECT grp FROM inbox WHERE handled IS NULL AND kind = 'command') GROUP BY grp, chat";
        self.all(
            &format!("SELECT {COLUMNS} FROM inbox WHERE id IN ({heads}) ORDER BY id"),
            [],
            stored,
        )
    }

    /// The oldest messages that wait for a turn in a chat.
    pub fn waiting_messages(&self, group: &str, chat: &str, limit: u32) -> Result<Vec<Stored>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM inbox WHERE handled IS NULL AND kind = 'turn' AND grp = ? AND chat = ? AND task IS NULL
             ORDER BY id LIMIT ?"
        );
        self.all(&sql, params![group, chat, limit], stored)
    }

    /// A chat's unread context from before row `before`, newest first.
    pub fn waiting_context(
        &self,
        group: &str,
        chat: &str,
        before: i64,
        limit: u32,
    ) -> Result<Vec<Stored>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM inbox WHERE handled IS NULL AND kind = 'context' AND grp = ? AND chat = ? AND id < ?
             ORDER BY id DESC LIMIT ?"
        );
        self.all(&sql, params![group, chat, before, limit], stored)
    }

    pub fn waiting_commands(&self) -> Result<Vec<Stored>> {
        self.all(&format!("SELECT {COLUMNS} FROM inbox WHERE handled IS NULL AND kind = 'command' ORDER BY id LIMIT 100"), [], stored)
    }

    /// Marks a row as handled. False if it no longer waits in this group, since a reload moved it.
    pub fn settle(&self, row: &Stored, outcome: Outcome) -> Result<bool> {
        let (outcome, error) = match outcome {
            Outcome::Answered => ("answered", None),
            Outcome::Passed => ("passed", None),
            Outcome::Stopped => ("stopped", None),
            Outcome::SetAside(error) => ("set aside", Some(error)),
        };
        self.wake(Topic::Inbox);
        self.exec("DELETE FROM journal WHERE job = ?", [row.id])?;
        let sql = "UPDATE inbox SET handled = ?, outcome = ?, error = ? WHERE id = ? AND grp = ? AND handled IS NULL";
        Ok(self.exec(
            sql,
            params![now(), outcome, error, row.id, &*row.message.group],
        )? > 0)
    }

    /// Marks as read a chat's context up to and including `newest`.
    pub fn settle_context(&self, newest: &Stored) -> Result<()> {
        let sql = "UPDATE inbox SET handled = ?, outcome = 'passed'
                   WHERE handled IS NULL AND kind = 'context' AND grp = ? AND chat = ? AND id <= ?";
        self.exec(
            sql,
            params![
                now(),
                &*newest.message.group,
                &*newest.message.chat,
                newest.id
            ],
        )
        .map(drop)
    }

    /// Makes a row wait until `not_before`, and its chat with it.
    pub fn defer(&self, id: i64, not_before: i64, attempts: u32, noticed: bool) -> Result<()> {
        let sql = "UPDATE inbox SET not_before = ?, attempts = ?, noticed = ? WHERE id = ?";
        self.exec(sql, params![not_before, attempts, noticed, id])
            .map(drop)
    }

    pub fn keep_as_context(&self, id: i64) -> Result<()> {
        self.wake(Topic::Inbox);
        self.exec("UPDATE inbox SET kind = 'context' WHERE id = ?", [id])
            .map(drop)
    }

    /// Once a row is handled: the error that it was set aside with, if any.
    pub fn outcome(&self, id: i64) -> Result<Option<Option<String>>> {
        self.first(
            "SELECT error FROM inbox WHERE id = ? AND handled NOT NULL",
            [id],
            |row| row.get(0),
        )
    }

    /// Whether the chat has been told of this error: by the task's last run, or since the row came.
    pub fn failed_likewise(&self, row: &Stored, error: &str) -> Result<bool> {
        let last = match &row.message.task {
            Some(task) => self.value::<String>(
                "SELECT error FROM inbox WHERE task = ? AND id < ? ORDER BY id DESC LIMIT 1",
                params![task, row.id],
            ),
            None => {
                let sql = "SELECT error FROM inbox WHERE outcome = 'set aside' AND chat = ? AND handled >= ?
                           ORDER BY id DESC LIMIT 1";
                self.value(sql, params![&*row.message.chat, row.received])
            }
        };
        Ok(last?.as_deref() == Some(error))
    }

    pub fn last_answered(&self, chat: &ChatId, sender: &str) -> Result<Option<jiff::Timestamp>> {
        let time: Option<super::db::Millis> = self.value(
            "SELECT max(handled) FROM inbox WHERE outcome = 'answered' AND chat = ? AND sender = ?",
            [chat, sender],
        )?;
        Ok(time.map(|time| time.0))
    }

    /// Holds what waits against a new config: a chat may have moved, a sender may have lost their
    /// right, and whatever caused a delay may be mended.
    pub fn reroute(&self, desired: &Desired) -> Result<()> {
        self.wake(Topic::Inbox);
        self.exec("UPDATE inbox SET not_before = 0 WHERE handled IS NULL AND kind = 'turn' AND not_before > 0", [])?;
        // A run that waits for a group which is gone would keep its schedule from running in the new one.
        let moved = "handled IS NULL AND kind = 'turn' AND task NOT NULL
                     AND grp IS NOT (SELECT grp FROM tasks WHERE name = task)";
        for row in self.all(
            &format!("SELECT {COLUMNS} FROM inbox WHERE {moved}"),
            [],
            stored,
        )? {
            if !desired.groups.contains_key(&row.message.group) {
                self.settle(&row, Outcome::Passed)?;
            }
        }
        let sql =
            "SELECT DISTINCT grp, chat, sender FROM inbox WHERE handled IS NULL AND task IS NULL";
        let waiting = self.all(sql, [], |row| {
            Ok((
                row.get::<_, String>(0)?,
                parsed::<ChatId>(row, 1)?,
                row.get::<_, String>(2)?,
            ))
        })?;
        for (was, chat, sender) in waiting {
            let Some(group) = desired.group_of(&chat) else {
                continue;
            };
            let rows =
                "WHERE handled IS NULL AND task IS NULL AND grp = ?1 AND chat = ?2 AND sender = ?3";
            let key = [&*was, &chat, &sender];
            if !group.may_start(&ChatId::new(chat.skill(), &sender)) {
                let lost = if group.admin {
                    ""
                } else {
                    "AND kind = 'command'"
                };
                self.exec(&format!("DELETE FROM inbox {rows} {lost}"), key)?;
                self.exec(
                    &format!("UPDATE inbox SET kind = 'context' {rows} AND kind = 'turn'"),
                    key,
                )?;
            }
            if *group.name != was {
                // Attachments stay in the old group's workspace.
                let sql = format!(
                    "UPDATE inbox SET grp = ?4, body = json_remove(body, '$.files') {rows}"
                );
                self.exec(&sql, [&*was, &chat, &sender, &group.name])?;
            }
        }
        Ok(())
    }

    /// How many rows wait for a turn, by group.
    pub fn inbox_depths(&self) -> Result<Vec<(String, u32)>> {
        let sql =
            "SELECT grp, count(*) FROM inbox WHERE handled IS NULL AND kind = 'turn' GROUP BY grp";
        self.all(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The latest messages and replies that were given up on.
    pub fn set_aside(&self) -> Result<[Vec<SetAside>; 2]> {
        let of = |table| {
            let sql = format!(
                "SELECT chat, coalesce(error, '') FROM {table} WHERE outcome = 'set aside' ORDER BY id DESC LIMIT 20"
            );
            self.all(&sql, [], |row| {
                Ok(SetAside {
                    chat: parsed(row, 0)?,
                    error: row.get(1)?,
                })
            })
        };
        Ok([of("inbox")?, of("outbox")?])
    }
}
