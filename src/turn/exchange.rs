//! Tells whether the messages and replies of one chat have become a loop.
//!
//! A program answers sooner than anyone could type, or says the same thing again. When that keeps
//! happening, the next reply is held back for a moment. Whoever goes on writing does not need our
//! replies, and is in no loop. Otherwise the exchange is ended.

use std::{collections::VecDeque, time::Duration};

use jiff::Timestamp;

use crate::{
    domain::{
        ids::{MessageId, digest},
        time::TimeExt,
    },
    store::{chats::Backlog, inbox::InboxRow},
};

/// A loop is suspected when the automatic answers outnumber the others by this many.
const MAX_AUTOMATIC_ANSWERS: u32 = 7;

/// A person needs this long to read a reply, and then this long for each character.
const READING_TIME: Duration = Duration::from_secs(2);
const TIME_PER_CHARACTER: Duration = Duration::from_millis(50);

/// A person may well repeat a text with fewer characters, such as "next".
const MIN_REPEATED_CHARACTERS: usize = 20;

/// A message that comes later than this after a reply is not an automatic answer to it.
const ANSWER_WINDOW: Duration = Duration::from_mins(10);

/// A program that passes for a person, in `slow_loop.rs` too, is suspected after this many answers
/// in a row that each came within [`QUICK_ANSWER_WINDOW`].
const MAX_QUICK_ANSWERS: u32 = 100;
const QUICK_ANSWER_WINDOW: Duration = Duration::from_secs(30);

/// How long a reply is held back when a loop is suspected.
const HOLD: Duration = Duration::from_secs(10);

/// A sender goes on without a reply if this many messages wait, or one comes this late in the hold.
const MIN_UNPROMPTED_MESSAGES: u32 = 10;
const LATE_IN_HOLD: Duration = Duration::from_secs(5);

/// After the end, nothing that those in the loop write is answered for this long.
const SILENCE: Duration = Duration::from_mins(1);

/// How long a chat is not suspected again after it went on without a reply.
const TRUST: Duration = Duration::from_mins(10);

/// How many of the latest replies are remembered.
const REMEMBERED_REPLIES: usize = 3;

#[derive(Debug, PartialEq)]
pub enum Ruling {
    Answer,
    HoldUntil(Timestamp),
    /// The message is not answered, and the chat is to be told.
    End,
    /// The message is not answered, and the chat has been told.
    Ended,
}

#[derive(Default)]
pub struct Exchange {
    /// Oldest first.
    replies: VecDeque<Reply>,
    automatic_answers: u32,
    quick_answers: u32,
    /// A message is asked about again while it waits, but it counts only once.
    counted: Option<MessageId>,
    state: State,
    /// A hold has ended with a reply, although the loop was still suspected.
    gave_last_reply: bool,
    /// The latest time at which the clock was read.
    updated_at: Timestamp,
}

struct Reply {
    at: Timestamp,
    /// The sender and the digest of the message that it answered.
    sender: String,
    digest: String,
    /// One of the replies before it went to that sender too.
    is_to_recent_sender: bool,
}

#[derive(Default)]
enum State {
    #[default]
    Open,
    Held {
        since: Timestamp,
        /// How many messages of the suspects wait.
        waiting: u32,
    },
    Trusted {
        until: Timestamp,
    },
    Ended {
        at: Timestamp,
        /// Those who were in the loop.
        senders: Vec<String>,
    },
}

impl Exchange {
    pub fn rule_on(&mut self, row: &InboxRow, now: Timestamp) -> Ruling {
        if now < self.updated_at {
            // The clock was set back, so the remembered times mean nothing.
            *self = Self::default();
        }
        self.updated_at = now;
        match &self.state {
            State::Trusted { until } if now < *until => Ruling::Answer,
            State::Open | State::Trusted { .. } => self.rule_while_open(row, now),
            State::Held { since, .. } if now < since.plus(HOLD) => {
                Ruling::HoldUntil(since.plus(HOLD))
            }
            // Several messages may be the last ones of a sender who was in no loop.
            State::Held { waiting: 2.., .. } if !self.gave_last_reply => {
                self.gave_last_reply = true;
                self.state = State::Open;
                Ruling::Answer
            }
            State::Held { .. } => self.end(row, now),
            State::Ended { senders, .. } if !senders.contains(&row.message.sender) => {
                Ruling::Answer
            }
            State::Ended { at, .. } if row.received < at.plus(SILENCE) => Ruling::Ended,
            State::Ended { .. } => self.rule_after_silence(row),
        }
    }

    /// Those who seem to be in a loop, while the reply to `row` is held back.
    pub fn suspects(&self, row: &InboxRow) -> Option<Vec<String>> {
        matches!(self.state, State::Held { .. }).then(|| self.senders_in_loop(row))
    }

    pub fn note_backlog(&mut self, backlog: Backlog) {
        let State::Held { since, waiting } = &mut self.state else {
            return;
        };
        *waiting = backlog.count;
        if backlog.count >= MIN_UNPROMPTED_MESSAGES || backlog.newest > since.plus(LATE_IN_HOLD) {
            self.automatic_answers = 0;
            self.quick_answers = 0;
            self.gave_last_reply = false;
            let until = backlog.newest.plus(TRUST);
            self.state = State::Trusted { until };
        }
    }

    pub fn note_reply(&mut self, row: &InboxRow, now: Timestamp) {
        let is_to_recent_sender = self.is_from_recent_sender(row);
        if self.replies.len() == REMEMBERED_REPLIES {
            self.replies.pop_front();
        }
        self.replies.push_back(Reply {
            at: now,
            sender: row.message.sender.clone(),
            digest: digest(&row.message.body.text),
            is_to_recent_sender,
        });
        self.updated_at = now;
    }

    fn rule_while_open(&mut self, row: &InboxRow, now: Timestamp) -> Ruling {
        if self.counted.replace(row.id) == Some(row.id) {
            return Ruling::Answer;
        }
        let was_answered = self.is_from_recent_sender(row);
        self.automatic_answers = if was_answered && self.is_automatic(row) {
            self.automatic_answers + 1
        } else {
            self.automatic_answers.saturating_sub(1)
        };
        self.quick_answers = if was_answered && self.is_quick(row) {
            self.quick_answers + 1
        } else {
            0
        };
        if self.automatic_answers < MAX_AUTOMATIC_ANSWERS && self.quick_answers < MAX_QUICK_ANSWERS
        {
            return Ruling::Answer;
        }
        self.state = State::Held {
            since: now,
            waiting: 1,
        };
        Ruling::HoldUntil(now.plus(HOLD))
    }

    fn end(&mut self, row: &InboxRow, now: Timestamp) -> Ruling {
        let senders = self.senders_in_loop(row);
        self.state = State::Ended { at: now, senders };
        // The notice is a reply too, and will be answered like one.
        self.note_reply(row, now);
        Ruling::End
    }

    /// A message that a person could have written is answered. The count of automatic answers
    /// stays high, so that a loop which starts again ends at once.
    fn rule_after_silence(&mut self, row: &InboxRow) -> Ruling {
        if self.is_automatic(row) {
            return Ruling::Ended;
        }
        self.automatic_answers = self.automatic_answers.min(MAX_AUTOMATIC_ANSWERS - 1);
        self.quick_answers = 0;
        self.counted = Some(row.id);
        self.state = State::Open;
        Ruling::Answer
    }

    /// Somebody who has written once in between is not among them.
    fn senders_in_loop(&self, row: &InboxRow) -> Vec<String> {
        let repeated = self.replies.iter().filter(|it| it.is_to_recent_sender);
        let senders = repeated.map(|reply| &reply.sender);
        senders.chain([&row.message.sender]).cloned().collect()
    }

    fn is_from_recent_sender(&self, row: &InboxRow) -> bool {
        let mut replies = self.replies.iter();
        replies.any(|reply| reply.sender == row.message.sender)
    }

    fn is_quick(&self, row: &InboxRow) -> bool {
        self.delay_of(row)
            .is_some_and(|delay| delay < QUICK_ANSWER_WINDOW)
    }

    fn is_automatic(&self, row: &InboxRow) -> bool {
        let Some(delay) = self.delay_of(row).filter(|delay| *delay < ANSWER_WINDOW) else {
            return false;
        };
        let text = &row.message.body.text;
        let characters = text.chars().count();
        let typing_time = TIME_PER_CHARACTER * u32::try_from(characters).unwrap_or(u32::MAX);
        let digest = digest(text);
        let is_repeated = self.replies.iter().any(|reply| reply.digest == digest);
        delay < READING_TIME + typing_time || (is_repeated && characters >= MIN_REPEATED_CHARACTERS)
    }

    /// How long after the reply before it a message was written.
    fn delay_of(&self, row: &InboxRow) -> Option<Duration> {
        let reply = self
            .replies
            .iter()
            .rfind(|reply| reply.at <= row.received)?;
        // Its own time leaves out the wait for a poll, but the server's clock may be slow.
        let written = if row.message.time >= reply.at {
            row.message.time
        } else {
            row.received
        };
        Some(written.elapsed_since(reply.at))
    }
}
