//! The messages in which long turns show their progress. A turn writes what each is to show, and
//! the chat's channel sends and edits it.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{
    chats::chats_of_feed,
    db::{Db, Millis, Topic, optional_parsed, parsed, time},
    inbox::Outcome,
};
use crate::domain::{ids::MessageId, message::Outgoing, names::ChatId};

#[derive(Debug, Clone)]
pub struct ProgressMessage {
    /// The oldest inbox row of its turn.
    pub message: MessageId,
    pub chat: ChatId,
    /// JSON for `$reply`.
    pub reply: Option<String>,
    pub stage: Stage,
    /// What it shows. Absent until it is sent.
    pub shown: Option<String>,
    /// JSON for `$sent`. Without it, the message cannot be edited.
    pub sent: Option<String>,
    /// When the last call for it ended.
    pub tried: Timestamp,
    pub edits: u32,
    /// How many calls for it have failed in a row.
    pub failures: u32,
    /// A call for it has had no answer, and may yet take effect.
    pub has_open_call: bool,
}

/// How far the work on its messages has come.
#[derive(Debug, Clone, PartialEq)]
pub enum Stage {
    /// A turn is running, and this is what it has to show.
    Working(String),
    /// A try has ended, and another is to come.
    Waiting,
    /// The outcome is absent if the inbox row is gone.
    Over(Option<Outcome>),
}

/// How a call for a progress message ended.
pub enum CallEnd {
    /// It now shows `text`. A first send also gives `$sent`, if the mapping yields that.
    Shown {
        text: String,
        sent: Option<String>,
    },
    Failed,
    Unanswered,
}

const SELECT: &str = "
    SELECT message, progress.chat, reply, progress.shown, sent, tried, edits, failures, unanswered,
           text, inbox.outcome, inbox.id IS NULL OR handled NOT NULL,
           EXISTS (SELECT 1 FROM turn_messages JOIN turns ON number = turn
                   WHERE turn_messages.message = progress.message AND ended IS NULL)
    FROM (SELECT * FROM progress WHERE {}) AS progress
    LEFT JOIN inbox ON inbox.id = message";

/// No piece of the reply has taken its place, or waits to.
const IS_FREE: &str =
    "(piece IS NULL OR EXISTS (SELECT 1 FROM outbox WHERE id = piece AND outcome = 'set aside'))";

fn read_row(row: &Row) -> rusqlite::Result<ProgressMessage> {
    let is_over: bool = row.get(11)?;
    let is_running: bool = row.get(12)?;
    let stage = if is_over {
        Stage::Over(optional_parsed(row, 10)?)
    } else if is_running {
        Stage::Working(row.get(9)?)
    } else {
        Stage::Waiting
    };
    Ok(ProgressMessage {
        message: MessageId(row.get(0)?),
        chat: parsed(row, 1)?,
        reply: row.get(2)?,
        shown: row.get(3)?,
        sent: row.get(4)?,
        tried: time(row, 5)?,
        edits: row.get(6)?,
        failures: row.get(7)?,
        has_open_call: row.get(8)?,
        stage,
    })
}

impl Db<'_> {
    fn progress_where(
        &self,
        conditions: &str,
        values: impl rusqlite::Params,
    ) -> Result<Vec<ProgressMessage>> {
        let sql = SELECT.replace("{}", conditions);
        self.all_skipping_unreadable(&sql, values, read_row)
    }

    pub fn set_progress(
        &self,
        message: MessageId,
        chat: &ChatId,
        reply: Option<&str>,
        text: &str,
    ) -> Result<()> {
        self.wake(Topic::Progress);
        let sql = "INSERT INTO progress (message, chat, reply, text, tried) VALUES (?, ?, ?, ?, ?)
                   ON CONFLICT DO UPDATE SET text = excluded.text";
        let values = params![message.0, &**chat, reply, text, Millis(self.now())];
        self.exec(sql, values)?;
        Ok(())
    }

    /// Queues the reply to `message`. Its first piece is to take the place of any progress message.
    /// False if the reply has no text.
    pub fn post_reply(&self, message: MessageId, reply: &Outgoing) -> Result<bool> {
        let Some(last_piece) = self.post(reply)? else {
            return Ok(false);
        };
        let first_piece = last_piece + 1 - i64::try_from(reply.pieces.len())?;
        let sql = "UPDATE progress SET piece = ? WHERE message = ?";
        self.exec(sql, [first_piece, message.0])?;
        Ok(true)
    }

    /// Those of a skill's chats whose place no piece is to take.
    pub fn progress_messages(&self, skill: &str) -> Result<Vec<ProgressMessage>> {
        let chats = chats_of_feed(skill);
        self.progress_where(&format!("{chats} AND {IS_FREE}"), [skill])
    }

    /// The one whose place a piece is to take.
    pub fn progress_for_piece(&self, piece: i64) -> Result<Option<ProgressMessage>> {
        Ok(self.progress_where("piece = ?", [piece])?.pop())
    }

    /// The piece is to be sent as a message of its own after all.
    pub fn release_progress(&self, piece: i64) -> Result<()> {
        self.wake(Topic::Progress);
        self.exec("UPDATE progress SET piece = NULL WHERE piece = ?", [piece])?;
        Ok(())
    }

    /// Records a call before it is made. False if it must not be made, since a piece has come.
    pub fn begin_progress_call(&self, message: MessageId) -> Result<bool> {
        let sql = format!(
            "UPDATE progress SET unanswered = unanswered + 1 WHERE message = ? AND {IS_FREE}"
        );
        Ok(self.exec(&sql, [message.0])? > 0)
    }

    /// Records the text of a first send before it is made, so that its echo is recognised and it
    /// is never sent twice. Returns its row in the outbox, where it does not wait.
    pub fn begin_first_progress_text(&self, progress: &ProgressMessage, text: &str) -> Result<i64> {
        let sql = "UPDATE progress SET shown = ? WHERE message = ?";
        self.exec(sql, params![text, progress.message.0])?;
        let sql = "INSERT INTO outbox (chat, text, created, tried, attempts, outcome)
                   VALUES (?1, ?2, ?3, ?3, 1, 'sent')";
        self.insert(sql, params![&*progress.chat, text, Millis(self.now())])
    }

    pub fn end_progress_call(&self, message: MessageId, end: &CallEnd) -> Result<()> {
        self.wake(Topic::Progress);
        let (text, sent) = match end {
            CallEnd::Shown { text, sent } => (Some(text), sent.as_ref()),
            CallEnd::Failed | CallEnd::Unanswered => (None, None),
        };
        let sql = "UPDATE progress
                   SET shown = coalesce(?2, shown), sent = coalesce(sent, ?3), tried = ?4,
                       edits = edits + (sent NOT NULL AND ?2 NOT NULL),
                       failures = iif(?2 IS NULL, failures + 1, 0), unanswered = unanswered - ?5
                   WHERE message = ?1";
        let was_answered = !matches!(end, CallEnd::Unanswered);
        let values = params![message.0, text, sent, Millis(self.now()), was_answered];
        self.exec(sql, values)?;
        Ok(())
    }

    /// Forgets the message whose place a piece has taken, if there is one.
    pub fn remove_progress_of_piece(&self, piece: i64) -> Result<()> {
        self.exec("DELETE FROM progress WHERE piece = ?", [piece])?;
        Ok(())
    }

    pub fn remove_progress(&self, message: MessageId) -> Result<()> {
        self.exec("DELETE FROM progress WHERE message = ?", [message.0])?;
        Ok(())
    }
}
