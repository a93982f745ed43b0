//! Each group's conversation. Only its engine knows the shape.

use anyhow::Result;
use rusqlite::params;

use super::db::Db;

pub struct Conversation {
    pub json: String,
    /// The next turn is to archive it, and start a new one.
    pub fresh: bool,
}

impl Db<'_> {
    pub fn conversation(&self, group: &str) -> Result<Option<Conversation>> {
        self.first(
            "SELECT body, fresh FROM conversations WHERE grp = ?",
            [group],
            |row| {
                Ok(Conversation {
                    json: row.get(0)?,
                    fresh: row.get(1)?,
                })
            },
        )
    }

    /// `began_fresh` says that the turn has started a new conversation. If it has not, a request
    /// for one that was made during the turn still stands.
    pub fn save_conversation(&self, group: &str, json: &str, began_fresh: bool) -> Result<()> {
        let sql = "INSERT INTO conversations VALUES (?1, 0, ?2)
                   ON CONFLICT DO UPDATE SET body = ?2, fresh = fresh AND NOT ?3";
        self.exec(sql, params![group, json, began_fresh])?;
        Ok(())
    }

    /// Changes what is stored, and nothing else. With no JSON, the conversation is removed.
    pub fn rewrite_conversation(&self, group: &str, json: Option<&str>) -> Result<()> {
        match json {
            Some(json) => self.exec(
                "UPDATE conversations SET body = ? WHERE grp = ?",
                [json, group],
            ),
            None => self.exec("DELETE FROM conversations WHERE grp = ?", [group]),
        }?;
        Ok(())
    }

    pub fn request_new_conversation(&self, group: &str) -> Result<()> {
        let sql =
            "INSERT INTO conversations VALUES (?, 1, 'null') ON CONFLICT DO UPDATE SET fresh = 1";
        self.exec(sql, [group])?;
        Ok(())
    }

    /// Whether a new group of this name would inherit anything.
    pub fn group_has_data(&self, group: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM conversations WHERE grp = ?1
                   UNION ALL SELECT 1 FROM state WHERE grp = ?1
                   UNION ALL SELECT 1 FROM tasks WHERE grp = ?1
                   UNION ALL SELECT 1 FROM inbox WHERE handled IS NULL AND grp = ?1
                   UNION ALL SELECT 1 FROM recall_groups JOIN passages ON id >> 32 = number
                             WHERE grp = ?1";
        self.exists(sql, [group])
    }
}
