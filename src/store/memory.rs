//! What a group keeps between turns: its conversation and its saved state.

use anyhow::{Result, ensure};

use super::db::Db;

const MAX_KEY: usize = 256;
const MAX_VALUE: usize = 64 << 10;
const MAX_KEYS: u32 = 1000;

impl Db<'_> {
    /// The conversation, and whether the next turn should archive it and start afresh.
    pub fn conversation(&self, group: &str) -> Result<Option<(String, bool)>> {
        self.first(
            "SELECT body, fresh FROM conversations WHERE grp = ?",
            [group],
            |row| Ok((row.get(0)?, row.get(1)?)),
        )
    }

    /// `was_fresh` is what the turn began with; a request made during the turn still stands.
    pub fn save_conversation(&self, group: &str, body: &str, was_fresh: bool) -> Result<()> {
        let sql = "INSERT INTO conversations VALUES (?1, 0, ?2)
                   ON CONFLICT DO UPDATE SET body = ?2, fresh = fresh AND NOT ?3";
        self.exec(sql, rusqlite::params![group, body, was_fresh])
            .map(drop)
    }

    pub fn start_afresh(&self, group: &str) -> Result<()> {
        self.exec(
            "INSERT INTO conversations VALUES (?, 1, 'null') ON CONFLICT DO UPDATE SET fresh = 1",
            [group],
        )
        .map(drop)
    }

    /// `value` is JSON.
    pub fn save_state(&self, group: &str, key: &str, value: &str) -> Result<()> {
        ensure!(
            (1..=MAX_KEY).contains(&key.len()),
            "a key must have 1 to {MAX_KEY} bytes"
        );
        ensure!(
            value.len() <= MAX_VALUE,
            "a value may have at most {MAX_VALUE} bytes; keep more in a file"
        );
        let others = self.value::<u32>(
            "SELECT count(*) FROM state WHERE grp = ? AND key != ?",
            [group, key],
        )?;
        ensure!(
            others < Some(MAX_KEYS),
            "a group may keep at most {MAX_KEYS} keys; delete some"
        );
        self.exec("REPLACE INTO state VALUES (?, ?, ?)", [group, key, value])
            .map(drop)
    }

    pub fn state(&self, group: &str, key: &str) -> Result<Option<String>> {
        self.value(
            "SELECT value FROM state WHERE grp = ? AND key = ?",
            [group, key],
        )
    }

    pub fn state_keys(&self, group: &str) -> Result<Vec<String>> {
        self.all(
            "SELECT key FROM state WHERE grp = ? ORDER BY key",
            [group],
            |row| row.get(0),
        )
    }

    pub fn delete_state(&self, group: &str, key: &str) -> Result<bool> {
        Ok(self.exec("DELETE FROM state WHERE grp = ? AND key = ?", [group, key])? > 0)
    }

    /// Whether a new group of this name would inherit anything.
    pub fn has_data(&self, group: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM conversations WHERE grp = ?1 UNION ALL SELECT 1 FROM state WHERE grp = ?1
                   UNION ALL SELECT 1 FROM tasks WHERE grp = ?1
                   UNION ALL SELECT 1 FROM inbox WHERE handled IS NULL AND grp = ?1";
        Ok(self.value::<bool>(sql, [group])?.is_some())
    }
}
