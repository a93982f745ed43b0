//! The messages that one turn answers, and what else it is shown of their chat.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    config::desired::Group,
    domain::{
        ids::MessageId,
        message::MAX_DELAY,
        names::{ChatId, TERMINAL, hook_of_task},
        time::TimeExt,
    },
    policy::retry,
    store::{
        Db,
        inbox::{InboxRow, Kind},
        said::Said,
    },
};

const MAX_MESSAGES: u32 = 200;
const MAX_CONTEXT_MESSAGES: usize = 50;
const MAX_SAID: usize = 20;

/// How much context is read, to be shown or to be put in a file.
const MAX_READ_MESSAGES: u32 = 5000;
const MAX_READ_BYTES: u32 = 2 << 20;

/// About how many bytes the prompt needs for a message, besides its text.
const FRAMING_BYTES: usize = 100;

#[derive(Clone)]
pub struct Batch {
    /// The rows to answer, oldest first. There is always at least one, and all are in one thread.
    pub rows: Vec<InboxRow>,
    /// What was said around them, oldest first.
    pub context: Vec<InboxRow>,
    /// What was said in the assistant's name, and is not in the conversation. Oldest first.
    pub said: Vec<Said>,
    pub left_out: LeftOut,
    /// The chat's name on its service.
    pub chat_name: Option<String>,
    /// When this run of a schedule was due, if it starts late.
    pub missed_time: Option<Timestamp>,
    /// The room for messages that come while the turn runs. Absent if it must not take any.
    pub room: Option<Room>,
}

/// What the prompt has no room for. The model is told of it, and gets it as a file.
#[derive(Clone, Default)]
pub struct LeftOut {
    /// Oldest first.
    pub context: Vec<InboxRow>,
    pub said: Vec<Said>,
    /// How many still older messages are not in the file either.
    pub unread: u32,
}

/// How many more bytes of messages the prompt can take.
#[derive(Clone, Copy)]
pub struct Room(usize);

impl Room {
    /// Makes room for a row, if there is enough.
    pub fn take(&mut self, row: &InboxRow) -> bool {
        let body = &row.message.body;
        let quote = body.quote.as_ref().map_or(0, |quote| quote.text.len());
        let earlier_text = body.earlier_text.as_ref().map_or(0, String::len);
        self.take_bytes(body.text.len() + quote + earlier_text)
    }

    fn take_bytes(&mut self, bytes: usize) -> bool {
        let left = self.0.checked_sub(bytes + FRAMING_BYTES);
        self.0 = left.unwrap_or(self.0);
        left.is_some()
    }
}

/// When a run of a schedule was due, if it is late by now.
pub fn missed_time(run: &InboxRow, now: Timestamp) -> Option<Timestamp> {
    let due = run.message.time;
    (now.elapsed_since(due) > MAX_DELAY).then_some(due)
}

impl Batch {
    /// Reads the batch that starts with `head`, the oldest waiting row of its chat.
    pub fn gather(db: &Db, group: &Group, head: &InboxRow) -> Result<Self> {
        let mut batch = Self {
            rows: vec![head.clone()],
            context: Vec::new(),
            said: Vec::new(),
            left_out: LeftOut::default(),
            chat_name: db.chat_name(&head.message.chat)?,
            missed_time: None,
            room: None,
        };
        if head.message.task.is_some() {
            batch.missed_time = missed_time(head, db.now());
            return Ok(batch);
        }
        // At three bytes a token, this lets new text fill about a third of the model's window.
        let window = group
            .model
            .as_ref()
            .map(|model| model.for_sandbox.context_tokens);
        let mut room = Room(window.unwrap_or(0) as usize);
        room.take(head);
        // A last try is made alone, so that a message which always fails takes no other with it.
        let is_alone = retry::is_last_attempt(head.deferral.attempts);
        if is_alone {
            room = Room(0);
        }
        let first_left_waiting = batch.add_rows(db, &mut room)?;
        batch.add_said(db, &mut room)?;
        batch.add_context(db, first_left_waiting, &mut room)?;
        // No message may overtake one that is left waiting.
        batch.room = (first_left_waiting.is_none() && !is_alone).then_some(room);
        Ok(batch)
    }

    /// Adds the waiting messages of the head's thread. Returns the first that has to wait on.
    fn add_rows(&mut self, db: &Db, room: &mut Room) -> Result<Option<MessageId>> {
        let head = self.head().clone();
        let waiting = db.waiting_messages(&head.message.group, self.chat(), MAX_MESSAGES + 1)?;
        for (index, row) in waiting.into_iter().enumerate() {
            if index == MAX_MESSAGES as usize {
                return Ok(Some(row.id));
            }
            if row.id == head.id || !self.is_in_thread(&row) {
                continue;
            }
            if !room.take(&row) {
                return Ok(Some(row.id));
            }
            self.rows.push(row);
        }
        Ok(None)
    }

    fn add_said(&mut self, db: &Db, room: &mut Room) -> Result<()> {
        let mut newest_first = db.said_unknown_to_model(&self.chat_of_said(), MAX_READ_MESSAGES)?;
        let mut bytes = 0;
        newest_first.retain(|said| {
            bytes += said.text.len();
            bytes <= MAX_READ_BYTES as usize
        });
        for said in newest_first {
            if self.said.len() < MAX_SAID && room.take_bytes(said.text.len()) {
                self.said.push(said);
            } else {
                self.left_out.said.push(said);
            }
        }
        self.said.reverse();
        self.left_out.said.reverse();
        Ok(())
    }

    fn add_context(&mut self, db: &Db, before: Option<MessageId>, room: &mut Room) -> Result<()> {
        let group = &self.head().message.group;
        let newest_first = db.waiting_context(
            group,
            self.chat(),
            before,
            MAX_READ_MESSAGES,
            MAX_READ_BYTES,
        )?;
        if let Some(oldest) = newest_first.last() {
            self.left_out.unread = db.count_context_before(oldest)?;
        }
        for row in newest_first {
            if self.context.len() < MAX_CONTEXT_MESSAGES && room.take(&row) {
                self.context.push(row);
            } else {
                self.left_out.context.push(row);
            }
        }
        self.context.reverse();
        self.left_out.context.reverse();
        Ok(())
    }

    /// A group with no chats speaks in a chat of its own name, which each of its terminals shows.
    fn chat_of_said(&self) -> ChatId {
        if self.chat().is_terminal() {
            ChatId::new(TERMINAL, &self.head().message.group)
        } else {
            self.chat().clone()
        }
    }

    /// Records that the conversation now holds all that the batch shows besides its rows.
    pub fn mark_context_read(&self, db: &Db) -> Result<()> {
        let context = self.context.iter().chain(&self.left_out.context);
        if let Some(newest) = context.max_by_key(|row| row.id) {
            db.settle_context(newest)?;
        }
        let said = self.said.iter().chain(&self.left_out.said);
        match said.map(|said| said.id).max() {
            Some(newest) => db.mark_known_to_model(&self.chat_of_said(), newest),
            None => Ok(()),
        }
    }

    /// The batch with rows that came later. It is copied only if there are any.
    pub fn with(self: &Arc<Self>, later_rows: &[InboxRow]) -> Arc<Self> {
        if later_rows.is_empty() {
            return Arc::clone(self);
        }
        let mut batch = Self::clone(self);
        for row in later_rows.iter().cloned() {
            match row.kind {
                Kind::Context => batch.context.push(row),
                Kind::Turn | Kind::Command => batch.rows.push(row),
            }
        }
        Arc::new(batch)
    }

    /// The oldest row.
    pub fn head(&self) -> &InboxRow {
        &self.rows[0]
    }

    pub fn chat(&self) -> &ChatId {
        &self.head().message.chat
    }

    pub fn is_in_thread(&self, row: &InboxRow) -> bool {
        row.message.body.thread == self.head().message.body.thread
    }

    /// Whether `row` has no trigger, and was written in the thread by someone who had asked.
    pub fn is_follow_up(&self, row: &InboxRow) -> bool {
        let follows = |request: &InboxRow| {
            request.message.sender == row.message.sender && request.id < row.id
        };
        row.kind == Kind::Context && self.is_in_thread(row) && self.rows.iter().any(follows)
    }

    /// The schedule that this is a run of.
    pub fn task(&self) -> Option<&str> {
        self.head().message.task.as_deref()
    }

    /// The hook that this is an event of.
    pub fn hook(&self) -> Option<&str> {
        self.task().and_then(hook_of_task)
    }

    pub fn is_isolated(&self) -> bool {
        self.head().message.body.isolated
    }

    pub fn ids(&self) -> Vec<MessageId> {
        self.rows.iter().map(|row| row.id).collect()
    }

    /// The newest row that the batch has, shown or not.
    pub fn newest_id(&self) -> MessageId {
        let all = self.rows.iter().chain(&self.context);
        let ids = all.chain(&self.left_out.context).map(|row| row.id);
        ids.max().unwrap_or(self.head().id)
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
