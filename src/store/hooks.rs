//! The events of hooks.

use anyhow::Result;
use rusqlite::params;

use super::db::{Db, Millis, Topic};
use crate::domain::{ids::digest, names::ChatId};

impl Db<'_> {
    /// Records an id. Returns false if `source`, a hook or a chat of the web page, has had it before.
    pub fn claim_event(&self, source: &str, id: &str) -> Result<bool> {
        let sql = "INSERT OR IGNORE INTO hook_events VALUES (?, ?, ?)";
        Ok(self.exec(sql, params![source, digest(id), Millis(self.now())])? > 0)
    }

    pub fn count_waiting_events(&self, task: &str) -> Result<u32> {
        let sql = "SELECT count(*) FROM inbox
                   WHERE handled IS NULL AND kind = 'turn' AND +task = ?";
        Ok(self.value(sql, [task])?.unwrap_or(0))
    }

    /// Gives a hook's waiting events to a group, to be answered in `chat`.
    pub fn move_events(&self, task: &str, group: &str, chat: &ChatId) -> Result<()> {
        self.wake(Topic::Inbox);
        let sql = "UPDATE inbox SET grp = ?, chat = ?
                   WHERE handled IS NULL AND kind = 'turn' AND +task = ?";
        self.exec(sql, [group, chat, task])?;
        Ok(())
    }
}
