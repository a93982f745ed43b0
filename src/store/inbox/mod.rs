//! Chat messages, due schedules and terminal input, until a turn has handled them.

mod message;
pub mod senders;

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

pub use self::message::{Body, Message, Quote, QuoteAuthor, Voice};
use super::{
    db::{Db, Millis, Topic, decoded, parsed, time},
    passages::Passage,
    turns::TurnKey,
};
use crate::domain::{
    ids::MessageId,
    names::{ChatId, Name},
};

/// The longest text of one message.
pub const MAX_TEXT: usize = 256 << 10;

/// A later message of a chat is looked for among this many of the newest rows.
const MAX_SCANNED_ROWS: u32 = 10_000;

const COMMANDS_PER_READ: u32 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    /// Starts a turn.
    Turn,
    /// Waits for the next turn in its chat.
    Context,
    /// For the host: a chat command, or the run of a reminder. It needs no model.
    Command,
}

#[derive(Debug, Clone)]
pub struct InboxRow {
    pub id: MessageId,
    pub kind: Kind,
    pub received: Timestamp,
    pub deferral: Deferral,
    pub message: Message,
}

impl InboxRow {
    /// It was typed at a terminal, where someone is waiting for the answer. The web page keeps an
    /// answer for later, as a chat does.
    pub fn is_attended(&self) -> bool {
        let chat = &self.message.chat;
        chat.is_terminal() && !chat.is_page() && self.message.task.is_none()
    }
}

/// How a row has fared in the turns that failed on it.
#[derive(Debug, Clone, Copy)]
pub struct Deferral {
    /// The row waits until then, and its chat with it.
    pub not_before: Option<Timestamp>,
    pub attempts: u32,
    /// The chat knows that the row is waiting.
    pub chat_was_told: bool,
}

/// How a row was handled.
#[derive(
    Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Display, EnumString, IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Answered,
    /// It needed no answer: it was context, a command, or a run whose gate found nothing.
    Passed,
    Stopped,
    #[serde(rename = "set aside")]
    #[strum(serialize = "set aside")]
    SetAside,
}

/// A row that has been handled.
pub struct Handled {
    /// Why it was set aside, if it was.
    pub error: Option<String>,
}

const COLUMNS: &str =
    "id, kind, received, not_before, attempts, noticed, grp, chat, task, sender, time, body";

fn read_row(row: &Row) -> rusqlite::Result<InboxRow> {
    Ok(InboxRow {
        id: MessageId(row.get(0)?),
        kind: parsed(row, 1)?,
        received: time(row, 2)?,
        deferral: Deferral {
            not_before: Some(time(row, 3)?).filter(|time| *time != Timestamp::UNIX_EPOCH),
            attempts: row.get(4)?,
            chat_was_told: row.get(5)?,
        },
        message: Message {
            group: parsed(row, 6)?,
            chat: parsed(row, 7)?,
            task: row.get(8)?,
            sender: row.get(9)?,
            time: time(row, 10)?,
            body: decoded(row, 11)?,
        },
    })
}

impl Db<'_> {
    pub(super) fn inbox_rows(
        &self,
        conditions: &str,
        values: impl rusqlite::Params,
    ) -> Result<Vec<InboxRow>> {
        let sql = format!("SELECT {COLUMNS} FROM inbox WHERE {conditions}");
        self.all_readable(&sql, values, read_row, |row, error| {
            self.wake(Topic::Inbox);
            let sql = "UPDATE inbox SET handled = ?, outcome = 'set aside', error = ?
                       WHERE id = ? AND handled IS NULL";
            self.exec(
                sql,
                params![Millis(self.now()), error, row.get::<_, i64>(0)?],
            )?;
            Ok(())
        })
    }

    pub fn receive(&self, kind: Kind, message: &Message) -> Result<MessageId> {
        match kind {
            Kind::Turn => self.wake(Topic::Inbox),
            Kind::Command => self.wake(Topic::Commands),
            Kind::Context => {}
        }
        self.wake(Topic::Arrivals);
        let sql =
            "INSERT INTO inbox (grp, chat, kind, task, sender, time, body, received, remote_id)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let values = params![
            &*message.group,
            &*message.chat,
            <&str>::from(kind),
            message.task,
            message.sender,
            Millis(message.time),
            serde_json::to_string(&message.body)?,
            Millis(self.now()),
            message.body.remote_id,
        ];
        let id = MessageId(self.insert(sql, values)?);
        self.hold_back_if_restored(id, message.time, message.task.is_none())?;
        self.remember_message(id, kind, message, self.now())?;
        Ok(id)
    }

    /// Adds a message to its group's passages, unless it is a command or the run of a schedule.
    pub fn remember_message(
        &self,
        id: MessageId,
        kind: Kind,
        message: &Message,
        received: Timestamp,
    ) -> Result<()> {
        if kind == Kind::Command || message.task.is_some() {
            return Ok(());
        }
        let body = &message.body;
        let passage = Passage {
            chat: message.chat.clone(),
            sender: Some(message.sender.clone()),
            name: body.name.clone(),
            // A server's clock may be far ahead.
            time: message.time.min(received),
            text: Passage::text_with_files(&body.text, &body.files),
            file: None,
            message: Some(id),
            overheard: (kind == Kind::Context).then_some(received),
        };
        self.remember(&message.group, &passage)?;
        self.add_unindexed_files(id, &body.files)
    }

    /// Gives a message's passages to the group that now has the message.
    pub(super) fn move_passages_of(&self, row: &InboxRow) -> Result<()> {
        self.remove_passages_of(row.id)?;
        self.remember_message(row.id, row.kind, &row.message, row.received)
    }

    /// The group's messages that have no passage, oldest first.
    pub fn messages_without_passage(&self, group: &str) -> Result<Vec<InboxRow>> {
        let conditions = "grp = ? AND task IS NULL AND kind != 'command'
            AND NOT EXISTS (SELECT 1 FROM passages WHERE message = inbox.id) ORDER BY id";
        self.inbox_rows(conditions, [group])
    }

    /// The oldest row that waits for a turn in each chat, oldest first. A group with a waiting
    /// command has none, since a command such as `/new` goes first.
    pub fn inbox_heads(&self) -> Result<Vec<InboxRow>> {
        let conditions = "id IN (
                SELECT min(id) FROM inbox WHERE handled IS NULL AND kind = 'turn'
                AND grp NOT IN (SELECT grp FROM inbox WHERE handled IS NULL AND kind = 'command')
                GROUP BY grp, chat
            ) ORDER BY id";
        self.inbox_rows(conditions, [])
    }

    /// Whether a row that [`Self::inbox_heads`] gave would still be among them.
    pub fn is_still_head(&self, row: &InboxRow) -> Result<bool> {
        let sql = "SELECT 1 FROM inbox
                   WHERE id = ?1 AND grp = ?2 AND chat = ?3 AND handled IS NULL AND kind = 'turn'
                   AND NOT EXISTS (
                       SELECT 1 FROM inbox WHERE handled IS NULL AND kind = 'command' AND grp = ?2
                   )";
        let values = params![row.id.0, &*row.message.group, &*row.message.chat];
        self.exists(sql, values)
    }

    /// The oldest messages that wait for a turn in a chat.
    pub fn waiting_messages(&self, group: &str, chat: &str, limit: u32) -> Result<Vec<InboxRow>> {
        let conditions = "handled IS NULL AND kind = 'turn' AND grp = ? AND chat = ?
                          AND task IS NULL ORDER BY id LIMIT ?";
        self.inbox_rows(conditions, params![group, chat, limit])
    }

    /// The newest of a chat's unread context, newest first. With `before`, only what came before
    /// that row. It ends with the row that passes `max_bytes`.
    pub fn waiting_context(
        &self,
        group: &str,
        chat: &str,
        before: Option<MessageId>,
        limit: u32,
        max_bytes: u32,
    ) -> Result<Vec<InboxRow>> {
        let conditions = "id IN (
                SELECT id FROM (
                    SELECT id, sum(bytes) OVER (ORDER BY id DESC) - bytes AS newer_bytes FROM (
                        SELECT id, octet_length(body) AS bytes FROM inbox
                        WHERE handled IS NULL AND kind = 'context' AND grp = ? AND chat = ?
                        AND id < ? ORDER BY id DESC LIMIT ?
                    )
                ) WHERE newer_bytes < ?
            ) ORDER BY id DESC";
        let before = before.map_or(i64::MAX, |id| id.0);
        self.inbox_rows(conditions, params![group, chat, before, limit, max_bytes])
    }

    /// How much of a chat's unread context came before a row of it.
    pub fn count_context_before(&self, row: &InboxRow) -> Result<u32> {
        let sql = "SELECT count(*) FROM inbox
                   WHERE handled IS NULL AND kind = 'context' AND grp = ? AND chat = ? AND id < ?";
        let values = params![&*row.message.group, &*row.message.chat, row.id.0];
        Ok(self.value(sql, values)?.unwrap_or(0))
    }

    /// A chat's waiting messages and context that came after a row, oldest first. There are none
    /// while a command of the group waits, and none that a turn has been tried on.
    pub fn arrivals(
        &self,
        group: &str,
        chat: &str,
        after: MessageId,
        limit: u32,
    ) -> Result<Vec<InboxRow>> {
        let conditions =
            "handled IS NULL AND kind IN ('turn', 'context') AND grp = ?1 AND chat = ?2
            AND id > ?3 AND task IS NULL
            AND NOT EXISTS (SELECT 1 FROM turn_messages WHERE message = inbox.id)
            AND NOT EXISTS (
                SELECT 1 FROM inbox WHERE handled IS NULL AND kind = 'command' AND grp = ?1
            ) ORDER BY id LIMIT ?4";
        self.inbox_rows(conditions, params![group, chat, after.0, limit])
    }

    /// The latest version of a message, by its id on its service.
    pub fn message_with_id(&self, chat: &ChatId, remote_id: &str) -> Result<Option<InboxRow>> {
        let conditions = "chat = ? AND remote_id = ? ORDER BY id DESC LIMIT 1";
        Ok(self.inbox_rows(conditions, [chat, remote_id])?.pop())
    }

    /// Whether a chat has a message that was written after `time`, among the latest of all rows.
    pub fn has_message_after(&self, chat: &ChatId, time: Timestamp) -> Result<bool> {
        let conditions = format!(
            "id > (SELECT max(id) FROM inbox) - {MAX_SCANNED_ROWS} AND +chat = ? AND task IS NULL
             AND time > ? LIMIT 1"
        );
        let rows = self.inbox_rows(&conditions, params![&**chat, Millis(time)])?;
        Ok(!rows.is_empty())
    }

    pub fn waiting_commands(&self) -> Result<Vec<InboxRow>> {
        let conditions =
            format!("handled IS NULL AND kind = 'command' ORDER BY id LIMIT {COMMANDS_PER_READ}");
        self.inbox_rows(&conditions, [])
    }

    /// The rows that a turn was to answer, as far as they are still kept.
    pub fn messages_of_turn(&self, turn: TurnKey) -> Result<Vec<InboxRow>> {
        self.inbox_rows(
            "id IN (SELECT message FROM turn_messages WHERE turn = ?) ORDER BY id",
            [turn.0],
        )
    }

    pub fn is_from_bot(&self, message: MessageId) -> Result<bool> {
        let row = self.inbox_rows("id = ?", [message.0])?.pop();
        Ok(row.is_some_and(|row| row.message.body.is_from_bot))
    }

    /// Marks a row as handled. False if it no longer waits in its group and chat, as after a
    /// reload that moved it.
    pub fn settle(&self, row: &InboxRow, outcome: Outcome, error: Option<&str>) -> Result<bool> {
        self.wake(Topic::Inbox);
        if row.kind == Kind::Command {
            self.wake(Topic::Arrivals);
        }
        let sql = "UPDATE inbox SET handled = ?, outcome = ?, error = ?
                   WHERE id = ? AND grp = ? AND chat = ? AND handled IS NULL";
        let values = params![
            Millis(self.now()),
            <&str>::from(outcome),
            error,
            row.id.0,
            &*row.message.group,
            &*row.message.chat
        ];
        Ok(self.exec(sql, values)? > 0)
    }

    /// Marks a chat's context as read, up to and including `newest`.
    pub fn settle_context(&self, newest: &InboxRow) -> Result<()> {
        let sql = "UPDATE inbox SET handled = ?, outcome = 'passed'
                   WHERE handled IS NULL AND kind = 'context' AND grp = ? AND chat = ? AND id <= ?";
        self.exec(
            sql,
            params![
                Millis(self.now()),
                &*newest.message.group,
                &*newest.message.chat,
                newest.id.0
            ],
        )?;
        Ok(())
    }

    pub fn defer(&self, id: MessageId, deferral: Deferral) -> Result<()> {
        let not_before = Millis(deferral.not_before.unwrap_or(Timestamp::UNIX_EPOCH));
        let sql = "UPDATE inbox SET not_before = ?, attempts = ?, noticed = ? WHERE id = ?";
        self.exec(
            sql,
            params![not_before, deferral.attempts, deferral.chat_was_told, id.0],
        )?;
        Ok(())
    }

    /// Keeps, for the owner to see, why a row still waits.
    pub fn note_cause_of_wait(&self, id: MessageId, cause: &str) -> Result<()> {
        let sql =
            "UPDATE inbox SET error = ?1 WHERE id = ?2 AND handled IS NULL AND error IS NOT ?1";
        self.exec(sql, params![cause, id.0])?;
        Ok(())
    }

    /// Lets every deferred row be tried at once.
    pub fn end_deferrals(&self) -> Result<()> {
        self.wake(Topic::Inbox);
        self.exec(
            "UPDATE inbox SET not_before = 0
             WHERE handled IS NULL AND kind = 'turn' AND not_before > 0",
            [],
        )?;
        Ok(())
    }

    pub fn keep_as_context(&self, id: MessageId) -> Result<()> {
        self.wake(Topic::Inbox);
        self.exec("UPDATE inbox SET kind = 'context' WHERE id = ?", [id.0])?;
        Ok(())
    }

    /// `None` while the row waits.
    pub fn handled(&self, id: MessageId) -> Result<Option<Handled>> {
        let sql = "SELECT error FROM inbox WHERE id = ? AND handled NOT NULL";
        self.first(sql, [id.0], |row| Ok(Handled { error: row.get(0)? }))
    }

    /// The error of the run of a task that came before this one.
    pub fn error_of_previous_run(&self, task: &str, run: MessageId) -> Result<Option<String>> {
        self.value(
            "SELECT error FROM inbox WHERE task = ? AND id < ? ORDER BY id DESC LIMIT 1",
            params![task, run.0],
        )
    }

    /// The error of the last message that was set aside in a chat since a time.
    pub fn last_error_since(&self, chat: &ChatId, since: Timestamp) -> Result<Option<String>> {
        let sql = "SELECT error FROM inbox
                   WHERE outcome = 'set aside' AND chat = ? AND handled >= ?
                   ORDER BY id DESC LIMIT 1";
        self.value(sql, params![&**chat, Millis(since)])
    }

    /// When a message of this sender was last answered in a chat.
    pub fn last_answered(&self, chat: &ChatId, sender: &str) -> Result<Option<Timestamp>> {
        let sql =
            "SELECT max(handled) FROM inbox WHERE outcome = 'answered' AND chat = ? AND sender = ?";
        let time: Option<Millis> = self.value(sql, [chat, sender])?;
        Ok(time.map(|millis| millis.0))
    }

    /// How many rows wait for a turn, by group.
    pub fn inbox_depths(&self) -> Result<HashMap<Name, u32>> {
        let sql =
            "SELECT grp, count(*) FROM inbox WHERE handled IS NULL AND kind = 'turn' GROUP BY grp";
        let depths = self.all(sql, [], |row| Ok((parsed(row, 0)?, row.get(1)?)))?;
        Ok(depths.into_iter().collect())
    }

    /// The text of every message that was put into the inbox, oldest first.
    #[cfg(test)]
    pub fn received_texts(&self) -> Result<Vec<String>> {
        let sql = "SELECT json_extract(body, '$.text') FROM inbox ORDER BY id";
        self.all(sql, [], |row| row.get(0))
    }
}
