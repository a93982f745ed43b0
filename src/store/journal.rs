//! The tool calls of a turn, written as they happen, so that a retry need not repeat them.

use anyhow::Result;
use rusqlite::params;

use super::db::Db;
use crate::domain::{ids::digest, redact, text::clip};

const MAX_RESULT: usize = 64 << 10;
const MAX_ENTRIES: u32 = 1000;

#[derive(Debug, Clone)]
pub struct Entry {
    pub tool: String,
    /// Of the whole arguments.
    pub digest: String,
    /// Their beginning.
    pub arguments: String,
    /// Absent if the call never came back, or its result was too large to keep.
    pub result: Option<String>,
}

impl Db<'_> {
    /// Notes a call that is about to be made for the inbox row `job`.
    pub fn journal_call(&self, job: i64, tool: &str, arguments: &str) -> Result<Option<i64>> {
        let sql = "INSERT INTO journal (job, tool, digest, arguments) SELECT ?1, ?2, ?3, ?4
                   WHERE (SELECT count(*) FROM journal WHERE job = ?1) < ?5
                   AND (SELECT handled IS NULL FROM inbox WHERE id = ?1)";
        let written = self.exec(
            sql,
            params![
                job,
                clip(tool, 200),
                digest(arguments),
                clip(&redact::text(arguments), 300),
                MAX_ENTRIES
            ],
        )?;
        Ok(self
            .value("SELECT last_insert_rowid()", [])?
            .filter(|_| written > 0))
    }

    /// With no result, the call was refused and had no effect, so it is struck out.
    pub fn journal_result(&self, entry: i64, result: Option<&[u8]>) -> Result<()> {
        match result {
            None => self
                .exec("DELETE FROM journal WHERE id = ?", [entry])
                .map(drop),
            Some(result) if result.len() > MAX_RESULT => Ok(()),
            Some(result) => self
                .exec(
                    "UPDATE journal SET result = ? WHERE id = ?",
                    params![str::from_utf8(result)?, entry],
                )
                .map(drop),
        }
    }

    pub fn journal(&self, job: i64) -> Result<Vec<Entry>> {
        self.all(
            "SELECT tool, digest, arguments, result FROM journal WHERE job = ? ORDER BY id",
            [job],
            |row| {
                Ok(Entry {
                    tool: row.get(0)?,
                    digest: row.get(1)?,
                    arguments: row.get(2)?,
                    result: row.get(3)?,
                })
            },
        )
    }
}
