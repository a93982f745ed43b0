//! Replies that `forget` has erased before their echo came. The echo must still be recognised.
//!
//! A fingerprint on disk finds an echo with the same letters. One that the service has rewritten is
//! found by the reply's text, which is kept only in memory.

use std::ops::RangeInclusive;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, ToSql, params};

use super::{
    db::{Db, Millis, parsed, time},
    outbox::UnechoedPiece,
};
use crate::{domain::names::ChatId, policy::likeness::Letters};

impl Db<'_> {
    /// Call this before any message is erased, since it may be the only one that shows its sender to
    /// be a person. What a person writes must not be dropped as an echo.
    pub(super) fn remember_people(&self, group: &str) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO known_people
                   SELECT chat, sender FROM inbox WHERE grp = ? AND outcome = 'answered'";
        self.exec(sql, [group])?;
        Ok(())
    }

    /// Whether a sender has been answered in a chat, even if this process has erased that since.
    pub fn was_answered(&self, chat: &ChatId, sender: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM known_people WHERE chat = ? AND sender = ?";
        Ok(self.last_answered(chat, sender)?.is_some() || self.exists(sql, [chat, sender])?)
    }

    /// Call this before a piece is erased. It does nothing if no echo of the piece can come.
    pub(super) fn expect_echo_of_erased(&self, piece: &dyn ToSql) -> Result<()> {
        let sql = "SELECT chat, tried, text, late_text FROM outbox
                   WHERE id = ? AND NOT echoed AND tried NOT NULL";
        let read = |row: &Row| {
            let texts: [Option<String>; 2] = [row.get(2)?, row.get(3)?];
            Ok((parsed(row, 0)?, time(row, 1)?, texts))
        };
        for (chat, tried, texts) in self.all_skipping_unreadable(sql, [piece], read)? {
            for text in texts.iter().flatten() {
                self.add_erased_piece(&chat, text, tried)?;
            }
        }
        Ok(())
    }

    fn add_erased_piece(&self, chat: &ChatId, text: &str, tried: Timestamp) -> Result<()> {
        let sql = "INSERT INTO erased_pieces (chat, fingerprint, tried) VALUES (?, ?, ?)";
        let fingerprint = Letters::of(text).fingerprint();
        self.exec(sql, params![&**chat, fingerprint, Millis(tried)])?;
        let sql = "REPLACE INTO erased_texts VALUES (last_insert_rowid(), ?, NULL)";
        self.exec(sql, [text])?;
        Ok(())
    }

    /// The id of an erased piece that has these letters, and was tried since that time. A fingerprint
    /// can match by chance, so only the chat's latest pieces are compared.
    pub fn erased_piece_with(
        &self,
        chat: &ChatId,
        letters: &Letters,
        since: Timestamp,
    ) -> Result<Option<i64>> {
        let sql = "SELECT id FROM (
                       SELECT id, fingerprint FROM erased_pieces
                       WHERE chat = ? AND tried >= ? ORDER BY tried DESC LIMIT 20)
                   WHERE fingerprint = ?";
        self.value(sql, params![&**chat, Millis(since), letters.fingerprint()])
    }

    /// As [`Self::unechoed_pieces`], for those that this process has erased.
    pub fn erased_pieces(
        &self,
        chat: &ChatId,
        tried: RangeInclusive<Timestamp>,
    ) -> Result<Vec<UnechoedPiece>> {
        let sql = "SELECT id, text FROM erased_pieces JOIN erased_texts USING (id)
                   WHERE chat = ? AND tried >= ? AND tried <= ? AND (until IS NULL OR until > ?)
                   ORDER BY id";
        let [start, end, now] = [*tried.start(), *tried.end(), self.now()].map(Millis);
        let values = params![&**chat, start, end, now];
        self.all(sql, values, UnechoedPiece::read)
    }

    /// From that time on, only the piece's fingerprint is compared. Only the first call counts.
    pub fn expire_erased_text(&self, id: i64, until: Timestamp) -> Result<()> {
        let sql = "UPDATE erased_texts SET until = coalesce(until, ?) WHERE id = ?";
        self.exec(sql, params![Millis(until), id])?;
        Ok(())
    }

    /// Call this when the piece's echo has come.
    pub fn remove_erased_piece(&self, id: i64) -> Result<()> {
        self.exec("DELETE FROM erased_pieces WHERE id = ?", [id])?;
        self.exec("DELETE FROM erased_texts WHERE id = ?", [id])?;
        Ok(())
    }

    pub fn has_erased_pieces(&self, chat: &ChatId) -> Result<bool> {
        self.exists("SELECT 1 FROM erased_pieces WHERE chat = ?", [&**chat])
    }
}
