//! Reads a group's passages, and their index.

use std::ops::RangeInclusive;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{
    db::{Db, Millis},
    passages::{COLUMNS, GroupIds, Passage, read_passage},
};
use crate::{domain::names::ChatId, policy::ranking::Matches};

/// A passage may have been added up to this many positions away from where its time would put it.
const MAX_DISORDER: u32 = 10_000;

/// A chat's latest messages are looked for among this many of its group's.
const MAX_SCANNED_FOR_TALK: u32 = 2000;

/// Takes a [`Filter`] as the parameters 1 to 3.
const PASSES_FILTER: &str = "time >= ?1 AND time < ?2 AND (?3 IS NULL OR chat = ?3)";

#[derive(Default)]
pub struct Filter {
    pub since: Option<Timestamp>,
    /// The first time that is left out.
    pub until: Option<Timestamp>,
    pub chat: Option<ChatId>,
}

impl Filter {
    fn start(&self) -> Millis {
        Millis(self.since.unwrap_or(Timestamp::MIN))
    }

    fn end(&self) -> Millis {
        Millis(self.until.unwrap_or(Timestamp::MAX))
    }
}

#[derive(Clone)]
pub struct Found {
    pub position: u32,
    pub passage: Passage,
}

fn read_found(row: &Row) -> rusqlite::Result<Found> {
    Ok(Found {
        passage: read_passage(row)?,
        position: GroupIds::position_of(row.get(8)?),
    })
}

fn quote(term: &str) -> String {
    format!("\"{}\"", term.replace('"', "\"\""))
}

/// An expression of the index that any of these terms matches.
pub(super) fn any_of(terms: &[String]) -> String {
    let quoted: Vec<_> = terms.iter().map(|term| quote(term)).collect();
    format!("({})", quoted.join(" OR "))
}

impl Db<'_> {
    /// The positions within which all passages of the filter's times lie.
    pub fn positions_within(
        &self,
        ids: GroupIds,
        filter: &Filter,
    ) -> Result<Option<RangeInclusive<u32>>> {
        let edge = |extreme: &str, order: &str| {
            let sql = format!(
                "SELECT {extreme}(id) FROM (
                     SELECT id FROM passages WHERE id >> 32 = ? AND time >= ? AND time < ?
                     ORDER BY time {order} LIMIT ?)"
            );
            let values = params![ids.0, filter.start(), filter.end(), MAX_DISORDER];
            anyhow::Ok(self.value(&sql, values)?.map(GroupIds::position_of))
        };
        let first = match filter.since {
            Some(_) => edge("min", "ASC")?,
            None => Some(1),
        };
        let last = match filter.until {
            Some(_) => edge("max", "DESC")?,
            None => Some(self.newest_position(ids)?),
        };
        let range = first.zip(last).map(|(first, last)| first..=last);
        Ok(range.filter(|range| !range.is_empty()))
    }

    /// The newest passages that have one of the terms `any`, and also `required` if it is given.
    pub fn passages_with(
        &self,
        ids: GroupIds,
        positions: &RangeInclusive<u32>,
        any: &[String],
        required: Option<&str>,
        limit: u32,
    ) -> Result<Matches> {
        let mut expression = any_of(any);
        if let Some(required) = required {
            expression += &format!(" AND {}", quote(required));
        }
        let sql = "SELECT rowid FROM passage_index
                   WHERE passage_index MATCH ? AND rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?";
        let first = ids.id_at(*positions.start());
        let last = ids.id_at(*positions.end());
        let read = |row: &Row| row.get(0).map(GroupIds::position_of);
        let mut positions = self.all(sql, params![expression, first, last, limit], read)?;
        positions.reverse();
        Ok(Matches {
            is_cut: positions.len() == limit as usize,
            positions,
        })
    }

    /// `None` if there is none at the position, or if it does not pass the filter.
    pub fn passage(&self, ids: GroupIds, position: u32, filter: &Filter) -> Result<Option<Found>> {
        let found = self.found("id = ?4", filter, ids.id_at(position), 1)?;
        Ok(found.into_iter().next())
    }

    /// Newest first.
    pub fn latest_passages(
        &self,
        ids: GroupIds,
        filter: &Filter,
        limit: u32,
    ) -> Result<Vec<Found>> {
        let conditions = "id >> 32 = ?4 ORDER BY time DESC, id DESC";
        self.found(conditions, filter, ids.0, limit)
    }

    /// The passage at a position, with those before and after it. Oldest first.
    pub fn passages_around(
        &self,
        ids: GroupIds,
        position: u32,
        filter: &Filter,
        limit: u32,
    ) -> Result<Vec<Found>> {
        let id = ids.id_at(position);
        let before = "id < ?4 AND id > ?4 >> 32 << 32 ORDER BY id DESC";
        let from = "id >= ?4 AND id < ((?4 >> 32) + 1) << 32 ORDER BY id";
        let mut found = self.found(before, filter, id, limit / 2)?;
        found.reverse();
        found.extend(self.found(from, filter, id, limit - limit / 2)?);
        Ok(found)
    }

    /// `conditions` take `key` as the parameter 4.
    fn found(&self, conditions: &str, filter: &Filter, key: i64, limit: u32) -> Result<Vec<Found>> {
        let sql = format!(
            "SELECT {COLUMNS}, id FROM passages WHERE {PASSES_FILTER} AND {conditions} LIMIT ?5"
        );
        let chat = filter.chat.as_deref();
        let values = params![filter.start(), filter.end(), chat, key, limit];
        self.all_skipping_unreadable(&sql, values, read_found)
    }

    /// The positions of the messages that the group's running turn answers.
    pub fn positions_in_running_turn(&self, ids: GroupIds) -> Result<Vec<u32>> {
        let sql = "SELECT passages.id FROM turns
                   CROSS JOIN turn_messages ON turn = number
                   CROSS JOIN passages ON passages.message = turn_messages.message
                   WHERE ended IS NULL AND +passages.id BETWEEN ? AND ? AND file IS NULL";
        let read = |row: &Row| row.get(0).map(GroupIds::position_of);
        self.all(sql, ids.all().into_inner(), read)
    }

    /// The latest messages of a chat, oldest first. A long one is cut.
    pub fn latest_talk(&self, group: &str, chat: &ChatId, limit: u32) -> Result<Vec<Passage>> {
        let Some(ids) = self.group_ids(group)? else {
            return Ok(Vec::new());
        };
        let newest = self.newest_position(ids)?;
        let first = ids.id_at(newest.saturating_sub(MAX_SCANNED_FOR_TALK));
        let sql = format!(
            "SELECT {COLUMNS} FROM passages
             WHERE id BETWEEN ? AND ? AND chat = ? AND NOT continues AND file IS NULL
             ORDER BY id DESC LIMIT ?"
        );
        let values = params![first, ids.id_at(newest), &**chat, limit];
        let mut talk = self.all_skipping_unreadable(&sql, values, read_passage)?;
        talk.reverse();
        Ok(talk)
    }
}
