//! What the owner has been told of, and has not yet been told is over.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::params;

use super::db::Db;

#[derive(Debug, Clone, PartialEq)]
pub struct OpenAlert {
    /// The owner is told again when it rises.
    pub level: i64,
    /// What to say when it is over.
    pub ending: String,
}

impl Db<'_> {
    pub fn open_alerts(&self) -> Result<BTreeMap<String, OpenAlert>> {
        let alerts = self.all("SELECT key, level, ending FROM alerts", [], |row| {
            let alert = OpenAlert {
                level: row.get(1)?,
                ending: row.get(2)?,
            };
            Ok((row.get(0)?, alert))
        })?;
        Ok(alerts.into_iter().collect())
    }

    pub fn replace_open_alerts(&self, alerts: &BTreeMap<String, OpenAlert>) -> Result<()> {
        self.exec("DELETE FROM alerts", [])?;
        for (key, alert) in alerts {
            self.exec(
                "INSERT INTO alerts VALUES (?, ?, ?)",
                params![key, alert.level, alert.ending],
            )?;
        }
        Ok(())
    }
}
