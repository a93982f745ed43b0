//! Changes all that one sender has waiting, when a reload moves the chat or limits who may write.

use anyhow::Result;

use super::{COLUMNS, Kind, read_row};
use crate::{
    domain::{
        ids::MessageId,
        names::{ChatId, Name},
    },
    store::db::{Db, parsed},
};

/// Picks all rows of one sender that wait in one chat.
pub struct WaitingSender {
    pub group: Name,
    pub chat: ChatId,
    pub sender: String,
}

/// Takes a [`WaitingSender`] as the first three parameters.
const OF_WAITING_SENDER: &str =
    "handled IS NULL AND task IS NULL AND grp = ?1 AND chat = ?2 AND sender = ?3";

impl Db<'_> {
    pub fn waiting_senders(&self) -> Result<Vec<WaitingSender>> {
        let sql =
            "SELECT DISTINCT grp, chat, sender FROM inbox WHERE handled IS NULL AND task IS NULL";
        self.all(sql, [], |row| {
            Ok(WaitingSender {
                group: parsed(row, 0)?,
                chat: parsed(row, 1)?,
                sender: row.get(2)?,
            })
        })
    }

    pub fn delete_waiting(&self, of: &WaitingSender, kind: Kind) -> Result<()> {
        let sql = format!("DELETE FROM inbox WHERE {OF_WAITING_SENDER} AND kind = ?4 RETURNING id");
        let values = [&*of.group, &of.chat, &of.sender, kind.into()];
        for id in self.all(&sql, values, |row| row.get(0))? {
            self.remove_passages_of(MessageId(id))?;
        }
        Ok(())
    }

    pub fn keep_waiting_as_context(&self, of: &WaitingSender) -> Result<()> {
        let sql = format!(
            "UPDATE inbox SET kind = 'context' WHERE {OF_WAITING_SENDER} AND kind = 'turn'"
        );
        self.exec(&sql, [&*of.group, &of.chat, &of.sender])?;
        Ok(())
    }

    /// The rows lose their attachments, which stay in the old group's workspace.
    pub fn move_waiting(&self, of: &WaitingSender, to: &Name) -> Result<()> {
        let sql = format!(
            "UPDATE inbox SET grp = ?4, body = json_remove(body, '$.files')
             WHERE {OF_WAITING_SENDER} RETURNING {COLUMNS}"
        );
        let values = [&*of.group, &of.chat, &of.sender, to];
        for row in self.all_skipping_unreadable(&sql, values, read_row)? {
            self.move_passages_of(&row)?;
        }
        Ok(())
    }
}
