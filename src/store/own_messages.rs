//! The ids that services have given to the assistant's messages.

use anyhow::Result;
use rusqlite::params;

use super::db::{Db, Millis};
use crate::domain::names::ChatId;

impl Db<'_> {
    /// `piece` is the message's row in the outbox, if that is known. If `forget` has erased that row
    /// during the send, the text is not kept.
    pub fn remember_own_message(
        &self,
        chat: &ChatId,
        id: &str,
        text: &str,
        piece: Option<i64>,
    ) -> Result<()> {
        let sql = "REPLACE INTO own_messages (chat, id, text, piece, at)
                   VALUES (?1, ?2, iif(?4 IS NULL OR ?4 IN (SELECT id FROM outbox), ?3, ''), ?4, ?5)";
        self.exec(sql, params![&**chat, id, text, piece, Millis(self.now())])?;
        Ok(())
    }

    /// `None` unless the assistant is known to have sent the message.
    pub fn text_of_own_message(&self, chat: &ChatId, id: &str) -> Result<Option<String>> {
        let sql = "SELECT text FROM own_messages WHERE chat = ? AND id = ?";
        self.value(sql, [chat, id])
    }

    /// Records that a poll has listed one of the assistant's messages. False if it has no such id.
    pub fn mark_own_message_echoed(&self, chat: &ChatId, id: &str) -> Result<bool> {
        let sql = "UPDATE outbox SET echoed = 1
                   WHERE id = (SELECT piece FROM own_messages WHERE chat = ? AND id = ?)";
        self.exec(sql, [chat, id])?;
        Ok(self.text_of_own_message(chat, id)?.is_some())
    }
}
