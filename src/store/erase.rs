//! Finds and removes the rows that `forget` erases.

use std::{collections::HashSet, ops::RangeInclusive};

use anyhow::Result;
use rusqlite::params;

use super::{
    db::{Db, Topic, optional_time},
    passages::GroupIds,
    recall::Found,
};
use crate::policy::erasure::Erasure;

/// Rows other than passages that may hold a group's text.
struct Place {
    /// What a preview calls its rows.
    name: &'static str,
    /// Takes the group, and yields a key, a time or null, our own JSON, and plain text.
    select: &'static str,
    erase: Erase,
}

/// How a row is erased, given its key.
#[derive(Clone, Copy)]
enum Erase {
    With(&'static str),
    /// It is a row of the outbox, and its echo may yet come.
    Piece,
}

/// The chats in which the group `?1` has heard or said anything.
const WITH_CHATS: &str = "WITH own_chats AS (
    SELECT chat FROM inbox WHERE grp = ?1
    UNION SELECT chat FROM passages
          WHERE id >> 32 = (SELECT number FROM recall_groups WHERE grp = ?1))";

// What is still to be answered or sent has no time here, so it is never too old.
const PLACES: [Place; 11] = [
    Place {
        name: "messages in the queue or its history",
        select: "SELECT id, iif(handled IS NULL AND kind != 'context', NULL, min(time, received)),
                        body, error FROM inbox WHERE grp = ?1",
        erase: Erase::With("DELETE FROM inbox WHERE id = ?"),
    },
    Place {
        name: "messages whose files are being fetched",
        select: "SELECT id, NULL, item, NULL FROM incomplete WHERE chat IN own_chats",
        erase: Erase::With("DELETE FROM incomplete WHERE id = ?"),
    },
    Place {
        name: "replies and notices",
        select: "SELECT id, iif(outcome IS NULL, NULL, created), reply, concat_ws(' ', text, error)
                 FROM outbox WHERE chat IN own_chats
                 UNION ALL SELECT id, NULL, NULL, text
                 FROM outbox WHERE approval NOT NULL AND chat NOT IN own_chats",
        erase: Erase::Piece,
    },
    Place {
        name: "copies of sent messages",
        select: "SELECT rowid, at, NULL, text FROM own_messages WHERE text != ''
                 AND (chat IN own_chats OR piece IN (SELECT id FROM outbox WHERE approval NOT NULL))",
        // The id stays, so that the message is still known as the assistant's.
        erase: Erase::With("UPDATE own_messages SET text = '' WHERE rowid = ?"),
    },
    Place {
        name: "progress messages",
        select: "SELECT message, tried, reply, concat_ws(' ', text, shown, sent) FROM progress
                 WHERE chat IN own_chats",
        erase: Erase::With("DELETE FROM progress WHERE message = ?"),
    },
    Place {
        name: "references to a chat's last message",
        select: "SELECT chat, NULL, reply, NULL FROM chats WHERE chat IN own_chats",
        erase: Erase::With("UPDATE chats SET reply = NULL WHERE chat = ?"),
    },
    Place {
        name: "events of turns",
        select: "SELECT events.id, NULL, body, journal FROM turns JOIN events ON turn = number
                 WHERE grp = ?1",
        erase: Erase::With("DELETE FROM events WHERE id = ?"),
    },
    Place {
        name: "turns",
        select: "SELECT number, started, NULL, NULL FROM turns WHERE grp = ?1 AND NOT EXISTS (
                     SELECT 1 FROM turn_messages JOIN inbox ON inbox.id = message
                     WHERE turn = number AND handled IS NULL)",
        erase: Erase::With("DELETE FROM turns WHERE number = ?"),
    },
    Place {
        name: "entries of the log",
        select: "SELECT id, at, NULL, subject || ' ' || detail FROM audit WHERE grp = ?1",
        erase: Erase::With("DELETE FROM audit WHERE id = ?"),
    },
    Place {
        name: "saved values",
        select: "SELECT rowid, NULL, NULL, key || ' ' || value FROM state WHERE grp = ?1",
        erase: Erase::With("DELETE FROM state WHERE rowid = ?"),
    },
    Place {
        name: "reminders and tasks",
        select: "SELECT name, NULL, plan, NULL FROM tasks WHERE grp = ?1 AND NOT declared",
        erase: Erase::With("DELETE FROM tasks WHERE name = ?"),
    },
];

/// The rows of one place that are to be erased.
pub struct Rows {
    pub name: &'static str,
    erase: Erase,
    keys: Vec<rusqlite::types::Value>,
}

impl Rows {
    pub fn count(&self) -> usize {
        self.keys.len()
    }
}

/// A whole text that is to be erased from the passages.
pub struct Text {
    pub found: Found,
    ids: RangeInclusive<i64>,
}

impl Db<'_> {
    pub fn rows_to_erase(&self, group: &str, erasure: &Erasure) -> Result<Vec<Rows>> {
        let mut all = Vec::new();
        for place in &PLACES {
            let mut keys = Vec::new();
            let sql = format!("{WITH_CHATS} {}", place.select);
            self.all(&sql, [group], |row| {
                let time = optional_time(row, 1)?;
                let json = row.get_ref(2)?.as_str_or_null()?.unwrap_or_default();
                let text = row.get_ref(3)?.as_str_or_null()?.unwrap_or_default();
                if erasure.covers(time, text) || erasure.covers_json(time, json) {
                    keys.push(row.get(0)?);
                }
                Ok(())
            })?;
            all.push(Rows {
                name: place.name,
                erase: place.erase,
                keys,
            });
        }
        Ok(all)
    }

    /// The texts that `erasure` covers, and those of their attachments. Oldest first.
    pub fn texts_to_erase(&self, group: &str, erasure: &Erasure) -> Result<Vec<Text>> {
        let mut texts = Vec::new();
        let Some(ids) = self.group_ids(group)? else {
            return Ok(texts);
        };
        let mut messages = HashSet::new();
        self.each_whole_text(ids, |whole| {
            let passage = whole.passage;
            let name = passage.name.as_deref().unwrap_or_default();
            let is_covered = |text| erasure.covers(Some(passage.time), text);
            let is_of_erased = passage.message.is_some_and(|id| messages.contains(&id.0));
            if is_covered(&passage.text) || is_covered(name) || is_of_erased {
                // An attachment goes with its message, but takes no other attachment along.
                let of_message = passage.message.filter(|_| passage.file.is_none());
                messages.extend(of_message.map(|id| id.0));
                let ids = whole.ids;
                let position = GroupIds::position_of(*ids.start());
                let found = Found { position, passage };
                texts.push(Text { found, ids });
            }
        })?;
        Ok(texts)
    }

    /// The bytes stay in the file until [`super::Store::rewrite_file`].
    pub fn erase(&self, group: &str, rows: &[Rows], texts: &[Text]) -> Result<()> {
        self.remember_people(group)?;
        for rows in rows {
            for key in &rows.keys {
                match rows.erase {
                    Erase::With(sql) => self.exec(sql, [key])?,
                    Erase::Piece => {
                        self.expect_echo_of_erased(key)?;
                        self.exec("DELETE FROM outbox WHERE id = ?", [key])?
                    }
                };
            }
        }
        for Text { ids, .. } in texts {
            let sql = "DELETE FROM passages WHERE id BETWEEN ? AND ?";
            self.exec(sql, params![ids.start(), ids.end()])?;
        }
        // The index keeps the terms of a removed row until its segments are merged.
        self.exec(
            "INSERT INTO passage_index (passage_index) VALUES ('optimize')",
            [],
        )?;
        for topic in [Topic::Inbox, Topic::Outbox, Topic::Tasks] {
            self.wake(topic);
        }
        Ok(())
    }
}
