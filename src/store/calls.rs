//! Looks up calls in the record of turns.

use anyhow::Result;
use rusqlite::params;

use super::db::Db;
use crate::domain::ids::MessageId;

impl Db<'_> {
    /// The arguments of each call of a host tool that `group` made for these messages, in any try,
    /// and that succeeded.
    pub fn successful_calls(
        &self,
        group: &str,
        messages: &[MessageId],
        tool: &str,
    ) -> Result<Vec<String>> {
        let sql = "SELECT call.body ->> 'arguments'
                   FROM events AS call JOIN turns ON turns.number = call.turn
                   WHERE call.turn IN (SELECT turn FROM turn_messages
                                       WHERE message IN (SELECT value FROM json_each(?2)))
                   AND grp = ?1 AND call.journal NOT NULL AND call.body ->> 'tool' = ?3
                   AND EXISTS (SELECT 1 FROM events AS result
                               WHERE result.turn = call.turn AND result.id > call.id
                               AND result.body ->> 'call' = call.body ->> 'call'
                               AND NOT result.body ->> 'failed')";
        let values = params![group, serde_json::to_string(messages)?, tool];
        self.all(sql, values, |row| row.get(0))
    }
}
