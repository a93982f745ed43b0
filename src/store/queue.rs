//! All that waits or was set aside, in the inbox and the outbox, as one list.
//!
//! These queries take any bytes for a text, so that a damaged row can be listed and dropped.

use std::{collections::HashSet, fmt, str::FromStr};

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{
    db::{Db, Millis, Topic, decoded, parsed, time},
    inbox::Body,
};
use crate::domain::{
    ids::MessageId,
    names::{ChatId, Name},
};

const DROPPED: &str = "an operator dropped it";

/// The status lists this many of the messages that were set aside, and as many replies.
const MAX_LISTED_SET_ASIDE: u32 = 20;

/// Selects the inbox rows that were set aside and that still need attention. A run of a schedule
/// needs none once a later run has been answered, but each event of a hook does.
const NEEDS_ATTENTION: &str = "outcome = 'set aside' AND NOT shown AND NOT EXISTS (
    SELECT 1 FROM inbox AS later
    WHERE later.task = inbox.task AND later.id > inbox.id AND later.outcome = 'answered'
    AND inbox.task NOT GLOB 'hook.*')";

/// People write it as `in-12`, `out-7` or `voice-3`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum ItemId {
    Message(MessageId),
    Reply(i64),
    /// A message that waits for its voice note to be transcribed.
    VoiceNote(i64),
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an id such as in-12 or out-7; `nonnaclaw queue` lists them")]
pub struct InvalidItemId(String);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ItemState {
    Waiting,
    #[serde(rename = "set aside")]
    #[strum(serialize = "set aside")]
    SetAside,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Item {
    pub id: ItemId,
    pub state: ItemState,
    pub chat: ChatId,
    /// When it was queued. Absent if that cannot be read.
    pub time: Option<Timestamp>,
    pub text: String,
    /// Why its last try failed.
    pub cause: Option<String>,
    /// The schedule or hook that a message is from.
    pub schedule: Option<String>,
}

/// A message or a reply that was set aside.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SetAside {
    pub id: ItemId,
    pub chat: ChatId,
    pub error: String,
}

/// What decides which group may answer a message.
pub struct Origin {
    pub group: Name,
    pub chat: ChatId,
    pub sender: String,
    pub task: Option<String>,
}

impl fmt::Display for ItemId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Message(id) => write!(formatter, "in-{}", id.0),
            Self::Reply(id) => write!(formatter, "out-{id}"),
            Self::VoiceNote(id) => write!(formatter, "voice-{id}"),
        }
    }
}

impl FromStr for ItemId {
    type Err = InvalidItemId;

    fn from_str(text: &str) -> Result<Self, InvalidItemId> {
        let (direction, number) = text.split_once('-').unwrap_or_default();
        match (direction, number.parse()) {
            ("in", Ok(number)) => Ok(Self::Message(MessageId(number))),
            ("out", Ok(number)) => Ok(Self::Reply(number)),
            ("voice", Ok(number)) => Ok(Self::VoiceNote(number)),
            _ => Err(InvalidItemId(text.into())),
        }
    }
}

impl TryFrom<String> for ItemId {
    type Error = InvalidItemId;

    fn try_from(text: String) -> Result<Self, InvalidItemId> {
        text.parse()
    }
}

impl From<ItemId> for String {
    fn from(id: ItemId) -> Self {
        id.to_string()
    }
}

fn lossy_text(row: &Row, column: usize) -> Option<String> {
    let bytes = row.get_ref(column).ok()?.as_bytes().ok()?;
    Some(String::from_utf8_lossy(bytes).into())
}

/// The columns are the id, the chat, the outcome, the time, the text and the cause. The
/// schedule may follow.
fn read_item(row: &Row, id: ItemId) -> Item {
    Item {
        id,
        chat: parsed(row, 1).unwrap_or_else(|_| ChatId::new("unreadable", "chat")),
        state: match lossy_text(row, 2) {
            Some(_) => ItemState::SetAside,
            None => ItemState::Waiting,
        },
        time: time(row, 3).ok(),
        text: lossy_text(row, 4).unwrap_or_default(),
        cause: lossy_text(row, 5),
        schedule: lossy_text(row, 6),
    }
}

fn read_message(row: &Row) -> rusqlite::Result<Item> {
    let mut item = read_item(row, ItemId::Message(MessageId(row.get(0)?)));
    if let Ok(body) = decoded::<Body>(row, 4) {
        item.text = body.text;
    }
    Ok(item)
}

fn read_reply(row: &Row) -> rusqlite::Result<Item> {
    Ok(read_item(row, ItemId::Reply(row.get(0)?)))
}

fn as_set_aside(item: Item) -> SetAside {
    SetAside {
        id: item.id,
        chat: item.chat,
        error: item.cause.unwrap_or_default(),
    }
}

impl Db<'_> {
    /// The messages, oldest first, and then the replies.
    pub fn queue_items(&self) -> Result<Vec<Item>> {
        let messages = "SELECT id, chat, outcome, received, body, coalesce(error, (
                SELECT events.body ->> 'reason' FROM events
                WHERE turn IN (SELECT turn FROM turn_messages WHERE message = inbox.id)
                AND iif(json_valid(events.body), events.body ->> 'type', NULL) = 'end'
                ORDER BY events.id DESC LIMIT 1
            )), task FROM inbox WHERE id IN (
                SELECT id FROM inbox WHERE handled IS NULL AND kind = 'turn'
                UNION ALL SELECT id FROM inbox WHERE outcome = 'set aside'
            ) ORDER BY id";
        let replies = "SELECT id, chat, outcome, created, text, error FROM outbox WHERE id IN (
                SELECT id FROM outbox WHERE outcome IS NULL
                UNION ALL SELECT id FROM outbox WHERE outcome = 'set aside' AND NOT dropped
            ) ORDER BY id";
        let mut items = self.all(messages, [], read_message)?;
        items.extend(self.waiting_voice_notes()?);
        items.extend(self.all(replies, [], read_reply)?);
        Ok(items)
    }

    /// Those that could not be transcribed so far, oldest first.
    pub fn waiting_voice_notes(&self) -> Result<Vec<Item>> {
        let sql = "SELECT id, chat, NULL, NULL, '(a voice note)', error FROM incomplete
                   WHERE error NOT NULL ORDER BY id";
        self.all(sql, [], |row| {
            Ok(read_item(row, ItemId::VoiceNote(row.get(0)?)))
        })
    }

    /// The latest messages that were set aside and that still need attention.
    pub fn set_aside_messages(&self) -> Result<Vec<SetAside>> {
        let sql = format!(
            "SELECT id, chat, outcome, received, '', error FROM inbox
             WHERE {NEEDS_ATTENTION} ORDER BY id DESC LIMIT {MAX_LISTED_SET_ASIDE}"
        );
        self.all(&sql, [], |row| read_message(row).map(as_set_aside))
    }

    /// The latest replies that were set aside.
    pub fn set_aside_replies(&self) -> Result<Vec<SetAside>> {
        let sql = format!(
            "SELECT id, chat, outcome, created, '', error FROM outbox
             WHERE outcome = 'set aside' AND NOT dropped
             ORDER BY id DESC LIMIT {MAX_LISTED_SET_ASIDE}"
        );
        self.all(&sql, [], |row| read_reply(row).map(as_set_aside))
    }

    /// The groups in which a message still waits after a turn has failed on it.
    pub fn groups_with_failed_messages(&self) -> Result<HashSet<String>> {
        let sql = "SELECT DISTINCT grp FROM inbox WHERE handled IS NULL AND kind = 'turn'
                   AND EXISTS (
                       SELECT 1 FROM turn_messages JOIN turns ON number = turn
                       WHERE message = inbox.id AND turns.outcome = 'failed'
                   )";
        let groups = self.all(sql, [], |row| Ok(lossy_text(row, 0)))?;
        Ok(groups.into_iter().flatten().collect())
    }

    /// Notes that a terminal has shown its user why a message was set aside.
    pub fn mark_shown(&self, id: MessageId) -> Result<()> {
        self.exec("UPDATE inbox SET shown = 1 WHERE id = ?", [id.0])?;
        Ok(())
    }

    /// Whether a running turn has the message, or the server has the reply.
    pub fn is_in_progress(&self, id: ItemId) -> Result<bool> {
        let found: Option<bool> = match id {
            ItemId::Message(id) => self.value(
                "SELECT 1 FROM turn_messages JOIN turns ON number = turn
                 WHERE message = ? AND ended IS NULL",
                [id.0],
            ),
            ItemId::Reply(id) => self.value(
                "SELECT sending FROM outbox WHERE id = ? AND outcome IS NULL",
                [id],
            ),
            ItemId::VoiceNote(_) => Ok(None),
        }?;
        Ok(found.unwrap_or(false))
    }

    /// `None` if the row cannot be read.
    pub fn origin(&self, id: MessageId) -> Result<Option<Origin>> {
        let sql = "SELECT grp, chat, sender, task, body FROM inbox WHERE id = ?";
        let read = |row: &Row| {
            decoded::<Body>(row, 4)?;
            Ok(Origin {
                group: parsed(row, 0)?,
                chat: parsed(row, 1)?,
                sender: row.get(2)?,
                task: row.get(3)?,
            })
        };
        Ok(self.all_skipping_unreadable(sql, [id.0], read)?.pop())
    }

    /// Has a message that was set aside wait again, in `group`. It keeps its id, and so its
    /// journal. In another group it loses its attachments, which stay in the old workspace.
    pub fn bring_back_message(&self, id: MessageId, group: &Name) -> Result<()> {
        self.wake(Topic::Inbox);
        self.wake(Topic::Commands);
        let old_group: Option<String> = self.value("SELECT grp FROM inbox WHERE id = ?", [id.0])?;
        let sql = "UPDATE inbox
                   SET handled = NULL, outcome = NULL, error = NULL, attempts = 0, noticed = 0,
                       not_before = 0, shown = 0, grp = ?2,
                       body = iif(grp = ?2, body, json_remove(body, '$.files'))
                   WHERE id = ?1 AND outcome = 'set aside'";
        self.exec(sql, params![id.0, &**group])?;
        let moved = self.inbox_rows("id = ? AND grp != ?", params![id.0, old_group])?;
        moved.iter().try_for_each(|row| self.move_passages_of(row))
    }

    pub fn bring_back_reply(&self, id: i64) -> Result<()> {
        self.wake(Topic::Outbox);
        let sql = "UPDATE outbox
                   SET outcome = NULL, error = NULL, attempts = 0, not_before = 0, sending = 0
                   WHERE id = ? AND outcome = 'set aside' AND NOT dropped";
        self.exec(sql, [id])?;
        Ok(())
    }

    /// Makes an item due now, and with it those of its chat that it waits behind.
    pub fn end_wait(&self, item: &Item) -> Result<()> {
        let (topic, sql) = match item.id {
            ItemId::Message(_) => (
                Topic::Inbox,
                "UPDATE inbox SET not_before = 0
                 WHERE handled IS NULL AND kind = 'turn' AND chat = ? AND not_before > 0",
            ),
            ItemId::Reply(_) => (
                Topic::Outbox,
                "UPDATE outbox SET not_before = 0
                 WHERE outcome IS NULL AND chat = ? AND not_before > 0",
            ),
            // It is tried again every few seconds anyway.
            ItemId::VoiceNote(_) => return Ok(()),
        };
        self.wake(topic);
        self.exec(sql, [&*item.chat])?;
        Ok(())
    }

    /// Takes an item out of the queue for good.
    pub fn drop_item(&self, id: ItemId) -> Result<()> {
        match id {
            ItemId::Message(id) => {
                self.wake(Topic::Inbox);
                let sql =
                    "UPDATE inbox SET handled = ?, outcome = 'stopped', error = ? WHERE id = ?";
                self.exec(sql, params![Millis(self.now()), DROPPED, id.0])?;
            }
            ItemId::Reply(id) => {
                self.wake(Topic::Outbox);
                let sql =
                    "UPDATE outbox SET outcome = 'set aside', dropped = 1, error = ? WHERE id = ?";
                self.exec(sql, params![DROPPED, id])?;
            }
            ItemId::VoiceNote(id) => {
                self.remove_incomplete(id)?;
            }
        }
        Ok(())
    }
}
