//! Which of a group's passages belong to one chat, as one bit for each.

use std::ops::RangeInclusive;

use anyhow::Result;
use rusqlite::params;

use super::{db::Db, passages::GroupIds};
use crate::{domain::names::ChatId, policy::terms};

const BLOCK_LENGTH: u32 = i64::BITS;

/// The positions of one chat's passages.
pub struct ChatPositions {
    /// By a position divided by [`BLOCK_LENGTH`].
    blocks: Vec<i64>,
}

impl ChatPositions {
    pub fn count(&self) -> u32 {
        self.blocks.iter().map(|bits| bits.count_ones()).sum()
    }

    pub fn contains(&self, position: u32) -> bool {
        let block = self.blocks.get((position / BLOCK_LENGTH) as usize);
        block.is_some_and(|bits| bits >> (position % BLOCK_LENGTH) & 1 == 1)
    }
}

impl Db<'_> {
    pub(super) fn add_to_block(&self, id: i64, chat: &ChatId) -> Result<()> {
        let sql = "INSERT INTO passage_blocks VALUES (?1 >> 6, ?2, 1 << (?1 & 63))
                   ON CONFLICT DO UPDATE SET bits = bits | excluded.bits";
        self.exec(sql, params![id, terms::of_chat(chat)])?;
        Ok(())
    }

    /// It may hold a few positions on either side of `within`.
    pub fn positions_of_chat(
        &self,
        ids: GroupIds,
        within: &RangeInclusive<u32>,
        chat: &ChatId,
    ) -> Result<ChatPositions> {
        let sql = "SELECT block << 6, bits FROM passage_blocks
                   WHERE block BETWEEN ? >> 6 AND ? >> 6 AND chat = ?";
        let first = ids.id_at(*within.start());
        let last = ids.id_at(*within.end());
        let mut blocks = vec![0; (within.end() / BLOCK_LENGTH) as usize + 1];
        self.all(sql, params![first, last, terms::of_chat(chat)], |row| {
            let position = GroupIds::position_of(row.get(0)?);
            blocks[(position / BLOCK_LENGTH) as usize] = row.get(1)?;
            Ok(())
        })?;
        Ok(ChatPositions { blocks })
    }
}
