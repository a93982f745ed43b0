//! The messages that one turn answers.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    config::desired::Group,
    domain::{ids::MessageId, names::ChatId, time::TimeExt},
    policy::retry,
    store::{Db, inbox::InboxRow},
};

const MAX_MESSAGES: u32 = 200;
const MAX_CONTEXT_MESSAGES: u32 = 50;

/// A run of a schedule that starts later than this says so.
const MAX_LATENESS: Duration = Duration::from_secs(30);

/// About how many bytes the prompt needs for a message, besides its text.
const FRAMING_BYTES: usize = 100;

pub struct Batch {
    /// The rows to answer, oldest first. There is always at least one.
    pub rows: Vec<InboxRow>,
    /// What was said around them, oldest first.
    pub context: Vec<InboxRow>,
    /// The newest context that a last try leaves out. If that try succeeds, the context is taken to
    /// have made the others fail, and is never shown.
    pub withheld: Option<InboxRow>,
    /// When this run of a schedule was due, if it starts late.
    pub missed_time: Option<Timestamp>,
}

/// How many more bytes of messages the prompt can take.
struct Room(usize);

impl Room {
    /// Makes room for a row, if there is enough.
    fn take(&mut self, row: &InboxRow) -> bool {
        let left = self
            .0
            .checked_sub(row.message.body.text.len() + FRAMING_BYTES);
        self.0 = left.unwrap_or(self.0);
        left.is_some()
    }
}

impl Batch {
    /// Reads the batch that starts with `head`, the oldest waiting row of its chat.
    pub fn gather(db: &Db, group: &Group, head: &InboxRow) -> Result<Self> {
        let mut batch = Self {
            rows: vec![head.clone()],
            context: Vec::new(),
            withheld: None,
            missed_time: None,
        };
        if head.message.task.is_some() {
            let due = head.message.time;
            batch.missed_time = (db.now().elapsed_since(due) > MAX_LATENESS).then_some(due);
            return Ok(batch);
        }
        // At three bytes a token, this lets new text fill about a third of the model's window.
        let mut room = Room(
            group
                .model
                .as_ref()
                .map_or(0, |model| model.for_sandbox.context_tokens as usize),
        );
        room.take(head);
        // A last try is made alone, so that a message which always fails takes no other with it.
        let is_alone = retry::is_last_attempt(head.deferral.attempts);
        let max_rows = if is_alone { 1 } else { MAX_MESSAGES };
        let chat = &head.message.chat;
        let mut first_left_out = None;
        for row in db.waiting_messages(&group.name, chat, max_rows + 1)? {
            if row.id == head.id {
                continue;
            }
            if batch.rows.len() >= max_rows as usize || !room.take(&row) {
                first_left_out = Some(row.id);
                break;
            }
            batch.rows.push(row);
        }
        let newest_first =
            db.waiting_context(&group.name, chat, first_left_out, MAX_CONTEXT_MESSAGES)?;
        if is_alone {
            batch.withheld = newest_first.into_iter().next();
            return Ok(batch);
        }
        batch.context = newest_first
            .into_iter()
            .take_while(|row| room.take(row))
            .collect();
        batch.context.reverse();
        Ok(batch)
    }

    /// The oldest row.
    pub fn head(&self) -> &InboxRow {
        &self.rows[0]
    }

    pub fn chat(&self) -> &ChatId {
        &self.head().message.chat
    }

    /// The schedule that this is a run of.
    pub fn task(&self) -> Option<&str> {
        self.head().message.task.as_deref()
    }

    pub fn is_isolated(&self) -> bool {
        self.head().message.body.isolated
    }

    pub fn ids(&self) -> Vec<MessageId> {
        self.rows.iter().map(|row| row.id).collect()
    }

    /// The `$reply` of the newest row.
    pub fn reply_to(&self) -> Option<&str> {
        self.rows.last()?.message.body.reply.as_deref()
    }

    /// The rows and their context together, oldest first.
    pub fn all_in_order(&self) -> Vec<&InboxRow> {
        let mut all: Vec<_> = self.rows.iter().chain(&self.context).collect();
        all.sort_by_key(|row| row.id);
        all
    }
}
