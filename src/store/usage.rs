//! Model tokens, by group and day.

use anyhow::Result;
use jiff::{civil::Date, tz::TimeZone};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::db::{Db, parsed};
use crate::{domain::names::Name, wire::usage::Tokens};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DailyUsage {
    pub day: Date,
    pub group: Name,
    pub input: i64,
    pub output: i64,
    pub calls: i64,
}

impl Db<'_> {
    /// The day in `zone` on which this transaction began.
    pub fn today(&self, zone: &TimeZone) -> Date {
        zone.to_datetime(self.now()).date()
    }

    /// Adds one model call to today's usage.
    pub fn add_usage(&self, zone: &TimeZone, group: &str, tokens: Tokens) -> Result<()> {
        let sql = "INSERT INTO usage (day, grp, input, output, calls) VALUES (?1, ?2, ?3, ?4, 1)
                   ON CONFLICT DO UPDATE
                   SET input = input + ?3, output = output + ?4, calls = calls + 1";
        let input = i64::try_from(tokens.input)?;
        let output = i64::try_from(tokens.output)?;
        self.exec(
            sql,
            params![self.today(zone).to_string(), group, input, output],
        )?;
        Ok(())
    }

    pub fn tokens_today(&self, zone: &TimeZone, group: &str) -> Result<u64> {
        let sql = "SELECT input + output FROM usage WHERE day = ? AND grp = ?";
        let used: Option<i64> = self.value(sql, [&self.today(zone).to_string(), group])?;
        Ok(used.unwrap_or(0).unsigned_abs())
    }

    /// Notes that the group has been told of its spent budget. False if it had been already today.
    pub fn mark_budget_notice(&self, zone: &TimeZone, group: &str) -> Result<bool> {
        let sql = "INSERT INTO usage (day, grp, warned) VALUES (?, ?, 1)
                   ON CONFLICT DO UPDATE SET warned = 1 WHERE NOT warned";
        Ok(self.exec(sql, [&self.today(zone).to_string(), group])? > 0)
    }

    /// The last seven days that have any usage, newest first.
    pub fn recent_usage(&self) -> Result<Vec<DailyUsage>> {
        let sql = "SELECT day, grp, input, output, calls FROM usage
                   WHERE day IN (SELECT DISTINCT day FROM usage ORDER BY day DESC LIMIT 7)
                   ORDER BY day DESC, grp";
        self.all(sql, [], |row| {
            Ok(DailyUsage {
                day: parsed(row, 0)?,
                group: parsed(row, 1)?,
                input: row.get(2)?,
                output: row.get(3)?,
                calls: row.get(4)?,
            })
        })
    }
}
