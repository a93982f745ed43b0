//! Replies that `forget` has erased before their echo came. The echo must still be recognised.
//!
//! A fingerprint on disk finds an echo with the same letters. One that the service has rewritten is
//! found by the text that was forgotten, which is kept only in memory.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, ToSql, params};

use super::{
    db::{Db, Millis, parsed, time},
    forgotten_texts::ForgottenText,
};
use crate::{
    domain::names::ChatId,
    policy::{erasure::Erasure, likeness::Letters},
};

impl Db<'_> {
    /// Call this before a piece is erased. It does nothing if no echo of the piece can come.
    pub(super) fn expect_echo_of_erased(&self, piece: &dyn ToSql, erasure: &Erasure) -> Result<()> {
        let sql = "SELECT chat, tried, text, late_text FROM outbox
                   WHERE id = ? AND NOT echoed AND tried NOT NULL";
        let read = |row: &Row| {
            let forgotten = ForgottenText {
                chat: parsed(row, 0)?,
                tried: time(row, 1)?,
                erasure: erasure.clone(),
            };
            let texts: [Option<String>; 2] = [row.get(2)?, row.get(3)?];
            Ok((forgotten, texts))
        };
        for (forgotten, texts) in self.all_skipping_unreadable(sql, [piece], read)? {
            for text in texts.iter().flatten() {
                let fingerprint = Letters::of(text).fingerprint();
                let values = params![&*forgotten.chat, fingerprint, Millis(forgotten.tried)];
                self.exec("INSERT INTO erased_pieces VALUES (?, ?, ?)", values)?;
            }
            self.forgotten_texts.add(forgotten);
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

    /// Whether `text` holds that for which a piece was erased that was tried since that time. Each
    /// piece is found once.
    pub fn take_forgotten_text(&self, chat: &ChatId, text: &str, since: Timestamp) -> bool {
        self.forgotten_texts.take(chat, text, since)
    }

    pub fn has_erased_pieces(&self, chat: &ChatId) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM erased_pieces WHERE chat = ?)";
        Ok(self.value(sql, [&**chat])? == Some(true))
    }
}
