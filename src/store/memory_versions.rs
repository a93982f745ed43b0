//! What each memory file has held. That of all groups is kept under an empty name.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::db::{Db, Millis, time};

/// Besides this many of the newest versions, the last of each week is kept.
const RECENT_VERSIONS: u32 = 50;
const WEEK_IN_MILLISECONDS: i64 = 7 * 24 * 3600 * 1000;

#[derive(Debug, Serialize, Deserialize)]
pub struct MemoryVersion {
    pub id: i64,
    /// When it was first seen.
    pub time: Timestamp,
    pub text: String,
}

impl Db<'_> {
    /// Adds a version, unless it is the same as the last.
    pub fn add_memory_version(&self, group: &str, text: &str) -> Result<()> {
        let sql = "SELECT text FROM memory_versions WHERE grp = ? ORDER BY id DESC LIMIT 1";
        if self.value::<String>(sql, [group])?.unwrap_or_default() == text {
            return Ok(());
        }
        let sql = "INSERT INTO memory_versions (grp, at, text) VALUES (?, ?, ?)";
        self.exec(sql, params![group, Millis(self.now()), text])?;
        let sql = "DELETE FROM memory_versions WHERE grp = ?1
            AND id NOT IN (SELECT id FROM memory_versions WHERE grp = ?1 ORDER BY id DESC LIMIT ?2)
            AND id NOT IN (SELECT max(id) FROM memory_versions WHERE grp = ?1 GROUP BY at / ?3)";
        self.exec(sql, params![group, RECENT_VERSIONS, WEEK_IN_MILLISECONDS])?;
        Ok(())
    }

    /// Newest first.
    pub fn memory_versions(&self, group: &str) -> Result<Vec<MemoryVersion>> {
        let sql = "SELECT id, at, text FROM memory_versions WHERE grp = ? ORDER BY id DESC";
        self.all(sql, [group], |row| {
            Ok(MemoryVersion {
                id: row.get(0)?,
                time: time(row, 1)?,
                text: row.get(2)?,
            })
        })
    }

    /// With no text, the version is removed.
    pub fn rewrite_memory_version(&self, id: i64, text: Option<&str>) -> Result<()> {
        match text {
            Some(text) => self.exec(
                "UPDATE memory_versions SET text = ? WHERE id = ?",
                params![text, id],
            ),
            None => self.exec("DELETE FROM memory_versions WHERE id = ?", [id]),
        }?;
        Ok(())
    }
}
