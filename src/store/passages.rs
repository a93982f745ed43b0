//! Adds what a group says and hears to the passages that `recall` searches.

use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use jiff::Timestamp;
use rusqlite::{Row, params};
use text_splitter::{ChunkConfig, TextSplitter};

use super::db::{Db, Millis, optional_time, parsed, time};
use crate::{
    domain::{
        ids::MessageId,
        names::{ChatId, TERMINAL},
        redact,
    },
    policy::terms,
};

/// A longer text is cut into several passages.
const MAX_PASSAGE_CHARACTERS: usize = 800;

/// A passage's id has its position in these low bits, and its group's number above them.
const POSITION_BITS: u32 = 32;

/// What [`read_passage`] takes.
pub(super) const COLUMNS: &str = "chat, sender, name, time, text, file, message, overheard";

#[derive(Debug, Clone)]
pub struct Passage {
    pub chat: ChatId,
    /// `None` for the assistant.
    pub sender: Option<String>,
    /// The sender's display name.
    pub name: Option<String>,
    pub time: Timestamp,
    pub text: String,
    /// The attachment that the text is from, as a path inside the sandbox.
    pub file: Option<String>,
    pub message: Option<MessageId>,
    /// When it came, if it was not addressed to the assistant. It then follows the retention.
    pub overheard: Option<Timestamp>,
}

/// The ids that belong to one group. They are all that keeps its passages from other groups.
#[derive(Clone, Copy)]
pub struct GroupIds(pub(super) i64);

impl Passage {
    pub fn by_assistant(chat: &ChatId, time: Timestamp, text: &str) -> Self {
        Self {
            chat: chat.clone(),
            sender: None,
            name: None,
            time,
            text: text.into(),
            file: None,
            message: None,
            overheard: None,
        }
    }

    /// A message's text, with a line for each of its files.
    pub fn text_with_files(text: &str, files: &[String]) -> String {
        let lines = files.iter().map(|path| format!("\n[{path}]"));
        text.to_owned() + &String::from_iter(lines)
    }

    /// The files that [`Self::text_with_files`] has named, and the one that the text is from.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let lines = self.text.lines().rev();
        let named = lines.map_while(|line| line.strip_prefix('[')?.strip_suffix(']'));
        named.chain(self.file.as_deref())
    }

    /// What a query would call its sender. It is empty for the assistant.
    pub fn author(&self) -> &str {
        let author = self.name.as_ref().or(self.sender.as_ref());
        author.map_or("", String::as_str)
    }
}

impl GroupIds {
    pub(super) fn id_at(self, position: u32) -> i64 {
        self.0 << POSITION_BITS | i64::from(position)
    }

    pub(super) fn all(self) -> RangeInclusive<i64> {
        self.id_at(0)..=self.id_at(u32::MAX)
    }

    pub(super) fn position_of(id: i64) -> u32 {
        id as u32
    }
}

pub(super) fn read_passage(row: &Row) -> rusqlite::Result<Passage> {
    Ok(Passage {
        chat: parsed(row, 0)?,
        sender: row.get(1)?,
        name: row.get(2)?,
        time: time(row, 3)?,
        text: row.get(4)?,
        file: row.get(5)?,
        message: row.get::<_, Option<i64>>(6)?.map(MessageId),
        overheard: optional_time(row, 7)?,
    })
}

/// All of a group's terminals count as one chat.
pub fn chat_of_passages(group: &str, chat: &ChatId) -> ChatId {
    if chat.is_terminal() {
        return ChatId::new(TERMINAL, group);
    }
    chat.clone()
}

/// A whole text, with the ids of its passages.
pub(super) struct WholeText {
    pub ids: RangeInclusive<i64>,
    pub passage: Passage,
}

impl Db<'_> {
    /// `None` if the group has never had a passage or an import.
    pub fn group_ids(&self, group: &str) -> Result<Option<GroupIds>> {
        let sql = "SELECT number FROM recall_groups WHERE grp = ?";
        Ok(self.value(sql, [group])?.map(GroupIds))
    }

    fn ensure_group_ids(&self, group: &str) -> Result<GroupIds> {
        match self.group_ids(group)? {
            Some(ids) => Ok(ids),
            None => self
                .insert("INSERT INTO recall_groups (grp) VALUES (?)", [group])
                .map(GroupIds),
        }
    }

    pub(super) fn newest_position(&self, ids: GroupIds) -> Result<u32> {
        let sql = "SELECT id FROM passages WHERE id BETWEEN ? AND ? ORDER BY id DESC LIMIT 1";
        let newest = self.value(sql, ids.all().into_inner())?;
        Ok(newest.map_or(0, GroupIds::position_of))
    }

    /// Adds a text of any length.
    pub fn remember(&self, group: &str, passage: &Passage) -> Result<()> {
        self.add_passages(group, passage, None)
    }

    /// Adds what the assistant says now.
    pub fn remember_said(&self, group: &str, chat: &ChatId, text: &str) -> Result<()> {
        self.remember(group, &Passage::by_assistant(chat, self.now(), text))
    }

    /// As [`Self::remember_said`], for a schedule. Only the last of its equal texts can be found by
    /// its words, so that a daily reminder does not crowd out all else.
    pub fn remember_scheduled(&self, group: &str, chat: &ChatId, text: &str) -> Result<()> {
        let term = terms::of_whole_text(text);
        let (first, last) = self.ensure_group_ids(group)?.all().into_inner();
        let sql = "DELETE FROM passage_index WHERE passage_index MATCH ? AND rowid BETWEEN ? AND ?";
        self.exec(sql, params![format!("\"{term}\""), first, last])?;
        let passage = Passage::by_assistant(chat, self.now(), text);
        self.add_passages(group, &passage, Some(term))
    }

    fn add_passages(&self, group: &str, whole: &Passage, extra_term: Option<String>) -> Result<()> {
        if whole.text.trim().is_empty() {
            return Ok(());
        }
        let ids = self.ensure_group_ids(group)?;
        let mut position = self.newest_position(ids)?;
        let chat = chat_of_passages(group, &whole.chat);
        let splitter = TextSplitter::new(ChunkConfig::new(MAX_PASSAGE_CHARACTERS).with_trim(false));
        for (index, text) in splitter.chunks(&redact::text(&whole.text)).enumerate() {
            position = position
                .checked_add(1)
                .context("the group's past is full")?;
            let id = ids.id_at(position);
            let values = params![
                id,
                &*chat,
                whole.sender,
                whole.name,
                Millis(whole.time),
                text,
                whole.file,
                index > 0,
                whole.message.map(|message| message.0),
                whole.overheard.map(Millis),
            ];
            self.exec(
                "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                values,
            )?;
            self.add_to_block(id, &chat)?;
            let mut terms = terms::of_passage(&chat, whole.author(), text);
            terms.extend(extra_term.clone());
            let sql = "INSERT INTO passage_index (rowid, terms) VALUES (?, ?)";
            self.exec(sql, params![id, terms.join(" ")])?;
        }
        Ok(())
    }

    /// Keeps a message for good that came without a trigger, but was meant for the assistant.
    pub fn remember_as_addressed(&self, message: MessageId) -> Result<()> {
        let sql = "UPDATE passages SET overheard = NULL WHERE message = ?";
        self.exec(sql, [message.0])?;
        Ok(())
    }

    pub(super) fn remove_passages_of(&self, message: MessageId) -> Result<()> {
        self.exec("DELETE FROM passages WHERE message = ?", [message.0])?;
        self.exec("DELETE FROM unindexed_files WHERE message = ?", [message.0])?;
        Ok(())
    }

    /// Gives `visit` each of a group's texts, oldest first.
    pub(super) fn each_whole_text(
        &self,
        ids: GroupIds,
        mut visit: impl FnMut(WholeText),
    ) -> Result<()> {
        let sql = format!(
            "SELECT {COLUMNS}, id, continues FROM passages WHERE id BETWEEN ? AND ? ORDER BY id"
        );
        let mut open: Option<WholeText> = None;
        self.all(&sql, ids.all().into_inner(), |row| {
            let passage = read_passage(row)?;
            let id = row.get(8)?;
            match &mut open {
                Some(whole) if row.get(9)? => {
                    whole.passage.text += &passage.text;
                    whole.ids = *whole.ids.start()..=id;
                }
                _ => {
                    let ids = id..=id;
                    if let Some(finished) = open.replace(WholeText { ids, passage }) {
                        visit(finished);
                    }
                }
            }
            Ok(())
        })?;
        if let Some(last) = open {
            visit(last);
        }
        Ok(())
    }

    /// If both groups have passages, this gives those of `old` to `new`, and `old` has no ids any
    /// more. If only one has, a rename of the `grp` column is enough.
    pub(super) fn merge_passages(&self, old: &str, new: &str) -> Result<()> {
        let (Some(old_ids), Some(new_ids)) = (self.group_ids(old)?, self.group_ids(new)?) else {
            return Ok(());
        };
        if self.newest_position(new_ids)? == 0 {
            return Ok(());
        }
        let mut texts = Vec::new();
        self.each_whole_text(old_ids, |whole| texts.push(whole.passage))?;
        let sql = "DELETE FROM passages WHERE id BETWEEN ? AND ?";
        self.exec(sql, old_ids.all().into_inner())?;
        self.exec("DELETE FROM recall_groups WHERE grp = ?", [old])?;
        texts.iter().try_for_each(|text| self.remember(new, text))
    }

    /// Returns true only the first time that it is called for a group.
    pub fn begin_import(&self, group: &str) -> Result<bool> {
        let ids = self.ensure_group_ids(group)?;
        let sql = "UPDATE recall_groups SET imported = 1 WHERE number = ? AND NOT imported";
        Ok(self.exec(sql, [ids.0])? > 0)
    }
}
