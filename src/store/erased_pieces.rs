//! Replies that `forget` has erased before their echo came. The echo must still be recognised.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{ToSql, params};

use super::db::{Db, Millis};
use crate::{domain::names::ChatId, policy::likeness::Letters};

impl Db<'_> {
    /// Call this before a piece is erased. It does nothing if no echo of the piece can come.
    pub(super) fn keep_fingerprint_of_piece(&self, piece: &dyn ToSql) -> Result<()> {
        let sql =
            "SELECT text, late_text FROM outbox WHERE id = ? AND NOT echoed AND tried NOT NULL";
        let texts: Option<[Option<String>; 2]> =
            self.first(sql, [piece], |row| Ok([row.get(0)?, row.get(1)?]))?;
        for text in texts.into_iter().flatten().flatten() {
            let sql = "INSERT INTO erased_pieces SELECT chat, ?, tried FROM outbox WHERE id = ?";
            self.exec(sql, params![Letters::of(&text).fingerprint(), piece])?;
        }
        Ok(())
    }

    /// Whether these are the letters of an erased piece that was tried since that time. Each piece
    /// is found once.
    pub fn take_erased_piece(
        &self,
        chat: &ChatId,
        letters: &Letters,
        since: Timestamp,
    ) -> Result<bool> {
        let sql = "DELETE FROM erased_pieces WHERE rowid = (
                       SELECT rowid FROM erased_pieces
                       WHERE chat = ? AND fingerprint = ? AND tried >= ?)";
        Ok(self.exec(sql, params![&**chat, letters.fingerprint(), Millis(since)])? > 0)
    }

    pub fn has_erased_pieces(&self, chat: &ChatId) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM erased_pieces WHERE chat = ?)";
        Ok(self.value(sql, [&**chat])? == Some(true))
    }
}
