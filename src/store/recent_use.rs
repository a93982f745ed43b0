//! Which groups have been used lately, and which are about to be.

use anyhow::Result;
use jiff::Timestamp;

use super::db::{Db, Millis, parsed};
use crate::domain::{ids::MessageId, names::Name};

impl Db<'_> {
    /// The group whose last turn is the oldest comes first.
    pub fn groups_by_last_turn(&self) -> Result<Vec<Name>> {
        let sql = "SELECT grp FROM turns GROUP BY grp ORDER BY max(number)";
        self.all_skipping_unreadable(sql, [], |row| parsed(row, 0))
    }

    pub fn newest_message(&self) -> Result<MessageId> {
        let newest = self.value("SELECT max(id) FROM inbox", [])?;
        Ok(MessageId(newest.unwrap_or(0)))
    }

    /// The groups in whose chats someone has written after this message, the latest last.
    pub fn groups_written_to(&self, after: MessageId) -> Result<Vec<Name>> {
        let sql = "SELECT grp FROM inbox WHERE id > ? AND +task IS NULL
                   GROUP BY +grp ORDER BY max(id)";
        self.all_skipping_unreadable(sql, [after.0], |row| parsed(row, 0))
    }

    /// The groups that have a task for the model between now and `until`, the soonest last.
    pub fn groups_due_until(&self, until: Timestamp) -> Result<Vec<Name>> {
        let conditions = "NOT paused AND next > ? AND next <= ? ORDER BY next DESC";
        let mut tasks = self.tasks_where(conditions, [self.now(), until].map(Millis))?;
        tasks.retain(|task| !task.plan.is_reminder);
        Ok(tasks.into_iter().map(|task| task.group).collect())
    }
}
