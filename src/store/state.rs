//! The values that a group keeps with `save_state`. Each is JSON.

use anyhow::Result;

use super::db::Db;

impl Db<'_> {
    pub fn save_state(&self, group: &str, key: &str, value: &str) -> Result<()> {
        self.exec("REPLACE INTO state VALUES (?, ?, ?)", [group, key, value])?;
        Ok(())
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

    /// How many keys the group has besides this one.
    pub fn count_other_state_keys(&self, group: &str, key: &str) -> Result<u32> {
        let count = self.value(
            "SELECT count(*) FROM state WHERE grp = ? AND key != ?",
            [group, key],
        )?;
        Ok(count.unwrap_or(0))
    }

    /// False if there was no such key.
    pub fn delete_state(&self, group: &str, key: &str) -> Result<bool> {
        Ok(self.exec("DELETE FROM state WHERE grp = ? AND key = ?", [group, key])? > 0)
    }
}
