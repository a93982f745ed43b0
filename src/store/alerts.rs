//! What the owner has been told of, and has not yet been told is over.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::params;

use super::{db::Db, queue::ItemId};
use crate::domain::names::ChatId;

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

    /// Drops the alerts that have not reached another chat than `chat`. Returns whether there were
    /// any.
    pub fn drop_alerts_for_other_chats(&self, chat: &ChatId) -> Result<bool> {
        let sql = "SELECT id FROM outbox WHERE outcome IS NULL AND is_alert AND chat != ?";
        let pieces = self.all(sql, [&**chat], |row| row.get(0))?;
        for piece in &pieces {
            self.drop_item(ItemId::Reply(*piece))?;
        }
        Ok(!pieces.is_empty())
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
