//! Model tokens, by group and by day in the assistant's zone.

use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::db::Db;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Usage {
    pub day: String,
    pub group: String,
    pub input: i64,
    pub output: i64,
    pub calls: i64,
}

pub fn today(zone: &TimeZone) -> String {
    zone.to_datetime(Timestamp::now()).date().to_string()
}

impl Db<'_> {
    pub fn add_usage(&self, zone: &TimeZone, group: &str, input: u32, output: u32) -> Result<()> {
        let sql = "INSERT INTO usage (day, grp, input, output, calls) VALUES (?1, ?2, ?3, ?4, 1)
                   ON CONFLICT DO UPDATE SET input = input + ?3, output = output + ?4, calls = calls + 1";
        self.exec(sql, params![today(zone), group, input, output])
            .map(drop)
    }

    pub fn budget_spent(&self, zone: &TimeZone, group: &str, budget: u64) -> Result<bool> {
        let used = self.value::<i64>(
            "SELECT input + output FROM usage WHERE day = ? AND grp = ?",
            [&today(zone), group],
        )?;
        Ok(used.unwrap_or(0).unsigned_abs() >= budget)
    }

    /// True the first time in a day.
    pub fn warn_of_budget(&self, zone: &TimeZone, group: &str) -> Result<bool> {
        let sql = "INSERT INTO usage (day, grp, warned) VALUES (?, ?, 1)
                   ON CONFLICT DO UPDATE SET warned = 1 WHERE NOT warned";
        Ok(self.exec(sql, [&today(zone), group])? > 0)
    }

    /// The last seven days that have any, newest first.
    pub fn usage(&self) -> Result<Vec<Usage>> {
        let days = "SELECT DISTINCT day FROM usage ORDER BY day DESC LIMIT 7";
        self.all(
            &format!("SELECT * FROM usage WHERE day IN ({days}) ORDER BY day DESC, grp"),
            [],
            |row| {
                Ok(Usage {
                    day: row.get(0)?,
                    group: row.get(1)?,
                    input: row.get(2)?,
                    output: row.get(3)?,
                    calls: row.get(4)?,
                })
            },
        )
    }
}
