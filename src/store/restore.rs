//! What follows when a backup is restored. The daemon cannot know what it did between the backup and
//! the restore, so all from before the restore is set aside, where the owner can bring it back.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;

use super::db::{Db, Millis, parsed};
use crate::domain::{ids::MessageId, names::ChatId};

pub const CAUSE: &str =
    "it is from before a backup was restored, so it may have been dealt with already";

const IS_CHAT_COMMAND: &str = "kind = 'command' AND task IS NULL";

const MILLIS_PER_SECOND: i64 = 1000;

impl Db<'_> {
    /// If this database is a backup that no daemon has run on yet, this sets aside all that waits in
    /// it, and returns true.
    pub fn begin_after_restore(&self) -> Result<bool> {
        let sql = "SELECT 1 FROM sqlite_schema WHERE name = 'backup_mark'";
        if !self.exists(sql, [])? {
            return Ok(false);
        }
        self.exec("DROP TABLE backup_mark", [])?;
        self.exec("DELETE FROM restored", [])?;
        self.exec("INSERT INTO restored VALUES (?)", [Millis(self.now())])?;
        // A browser may have been signed out since.
        self.remove_web_secret(None)?;
        self.hold_back("TRUE")?;
        let sql = "UPDATE outbox SET outcome = 'set aside', error = ? WHERE outcome IS NULL";
        self.exec(sql, [CAUSE])?;
        Ok(true)
    }

    pub fn was_restored(&self) -> Result<bool> {
        self.exists("SELECT 1 FROM restored", [])
    }

    /// Sets aside a new row that is dated before the restore.
    pub(super) fn hold_back_if_restored(
        &self,
        id: MessageId,
        time: Timestamp,
        is_dated_by_server: bool,
    ) -> Result<()> {
        let Some(restored) = self.value::<i64>("SELECT at FROM restored", [])? else {
            return Ok(());
        };
        // A server that gives whole seconds may mean the end of that second.
        let millis = time.as_millisecond();
        let is_whole_second = millis % MILLIS_PER_SECOND == 0;
        let latest = if is_dated_by_server && is_whole_second {
            millis + MILLIS_PER_SECOND
        } else {
            millis
        };
        if latest <= restored {
            self.hold_back(&format!("id = {}", id.0))?;
        }
        Ok(())
    }

    /// A command cannot be brought back, since it was meant for its own moment.
    fn hold_back(&self, condition: &str) -> Result<()> {
        let sql = format!(
            "UPDATE inbox SET handled = ?1, noticed = 0, error = iif({IS_CHAT_COMMAND}, NULL, ?2),
                              outcome = iif({IS_CHAT_COMMAND}, 'passed', 'set aside')
             WHERE handled IS NULL AND kind != 'context' AND {condition}"
        );
        self.exec(&sql, params![Millis(self.now()), CAUSE])?;
        Ok(())
    }

    /// The chats with messages or runs that were held back, and that have not been told so. They
    /// then count as told.
    pub fn take_chats_to_tell_of_restore(&self) -> Result<Vec<ChatId>> {
        let held_back = "outcome = 'set aside' AND error = ?1";
        let sql = format!(
            "SELECT chat FROM inbox WHERE {held_back} GROUP BY chat HAVING NOT max(noticed)"
        );
        let chats = self.all(&sql, [CAUSE], |row| parsed(row, 0))?;
        self.exec(
            &format!("UPDATE inbox SET noticed = 1 WHERE {held_back} AND NOT noticed"),
            [CAUSE],
        )?;
        Ok(chats)
    }
}
