//! The tokens and the cost of model calls, by day, group, model and schedule.

use anyhow::Result;
use jiff::{civil::Date, tz::TimeZone};
use rusqlite::{Params, Row, params};
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantNames};

use super::{
    db::{Db, count, parsed},
    turns::TurnKey,
};
use crate::{
    domain::{money::Cost, names::Name},
    wire::usage::Tokens,
};

pub struct MeteredCall<'a> {
    pub group: &'a str,
    pub model: &'a str,
    /// The turn that the call was part of, which tells its schedule.
    pub turn: Option<TurnKey>,
    pub tokens: Tokens,
    /// In dollars. It is absent if the model has no price.
    pub cost: Option<f64>,
}

/// The sum of some model calls.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    pub calls: u64,
    #[serde(flatten)]
    pub tokens: Tokens,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DailyUsage {
    pub day: Date,
    pub group: Name,
    pub input: u64,
    pub output: u64,
    pub calls: u64,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(
    Debug, Clone, Copy, Default, Serialize, Deserialize, EnumString, IntoStaticStr, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum UsageBy {
    #[default]
    Day,
    Group,
    Model,
    Schedule,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UsageQuery {
    /// The first day to count.
    pub since: Option<Date>,
    #[serde(default)]
    pub by: UsageBy,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UsageReport {
    pub since: Option<Date>,
    pub by: UsageBy,
    /// In the order of their keys.
    pub rows: Vec<UsageRow>,
    pub total: Usage,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UsageRow {
    /// The day, group, model or schedule. It is absent for an unknown model, and for no schedule.
    pub key: Option<String>,
    #[serde(flatten)]
    pub usage: Usage,
}

/// The first columns of a query whose rows [`read_sums`] reads.
const SUMS: &str = "sum(calls), sum(input), sum(cached), sum(cache_write), sum(output), sum(cost),
                    sum(unpriced_calls)";
const AFTER_SUMS: usize = 7;

fn read_sums(row: &Row) -> rusqlite::Result<Usage> {
    Ok(Usage {
        calls: count(row, 0)?,
        tokens: Tokens {
            input: count(row, 1)?,
            cached: count(row, 2)?,
            cache_write: count(row, 3)?,
            output: count(row, 4)?,
        },
        cost: Cost::new(row.get(5)?, count(row, 6)?),
    })
}

impl Db<'_> {
    /// The day in `zone` on which this transaction began.
    pub fn today(&self, zone: &TimeZone) -> Date {
        zone.to_datetime(self.now()).date()
    }

    /// Adds one model call to today's usage.
    pub fn add_usage(&self, zone: &TimeZone, call: &MeteredCall) -> Result<()> {
        let sql = "INSERT INTO usage (day, grp, model, task, calls, input, cached, cache_write,
                                      output, cost, unpriced_calls)
                   VALUES (?1, ?2, ?3, coalesce((SELECT task FROM turns WHERE number = ?4), ''),
                           1, ?5, ?6, ?7, ?8, coalesce(?9, 0), ?9 IS NULL)
                   ON CONFLICT DO UPDATE
                   SET calls = calls + 1, input = input + ?5, cached = cached + ?6,
                       cache_write = cache_write + ?7, output = output + ?8,
                       cost = cost + excluded.cost,
                       unpriced_calls = unpriced_calls + excluded.unpriced_calls";
        let values = params![
            self.today(zone).to_string(),
            call.group,
            call.model,
            call.turn.map(|turn| turn.0),
            i64::try_from(call.tokens.input)?,
            i64::try_from(call.tokens.cached)?,
            i64::try_from(call.tokens.cache_write)?,
            i64::try_from(call.tokens.output)?,
            call.cost,
        ];
        self.exec(sql, values)?;
        Ok(())
    }

    pub fn usage_today(&self, zone: &TimeZone, group: &str) -> Result<Usage> {
        self.usage_where(
            "day = ? AND grp = ?",
            [&self.today(zone).to_string(), group],
        )
    }

    fn usage_where(&self, condition: &str, values: impl Params) -> Result<Usage> {
        let sql = format!("SELECT {SUMS} FROM usage WHERE {condition} HAVING count(*) > 0");
        Ok(self.first(&sql, values, read_sums)?.unwrap_or_default())
    }

    pub fn usage_report(&self, query: UsageQuery) -> Result<UsageReport> {
        let column = match query.by {
            UsageBy::Day => "day",
            UsageBy::Group => "grp",
            UsageBy::Model => "model",
            UsageBy::Schedule => "task",
        };
        let since = query.since.map(|day| day.to_string()).unwrap_or_default();
        let sql = format!(
            "SELECT {SUMS}, nullif({column}, '') FROM usage WHERE day >= ?
             GROUP BY {column} ORDER BY {column}"
        );
        let rows = self.all(&sql, [&since], |row| {
            Ok(UsageRow {
                key: row.get(AFTER_SUMS)?,
                usage: read_sums(row)?,
            })
        })?;
        let total = self.usage_where("day >= ?", [&since])?;
        Ok(UsageReport {
            since: query.since,
            by: query.by,
            rows,
            total,
        })
    }

    /// Notes that the group has been told of its spent budget. False if it had been already today.
    pub fn mark_budget_notice(&self, zone: &TimeZone, group: &str, chat: &str) -> Result<bool> {
        let sql = "INSERT INTO budget_notices (day, grp, chat) VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET day = ?1 WHERE day != ?1";
        Ok(self.exec(sql, [&self.today(zone).to_string(), group, chat])? > 0)
    }

    /// The last seven days that have any usage, newest first.
    pub fn recent_usage(&self) -> Result<Vec<DailyUsage>> {
        let sql = format!(
            "SELECT {SUMS}, day, grp FROM usage
             WHERE day IN (SELECT DISTINCT day FROM usage ORDER BY day DESC LIMIT 7)
             GROUP BY day, grp ORDER BY day DESC, grp"
        );
        self.all(&sql, [], |row| {
            let usage = read_sums(row)?;
            Ok(DailyUsage {
                day: parsed(row, AFTER_SUMS)?,
                group: parsed(row, AFTER_SUMS + 1)?,
                input: usage.tokens.input,
                output: usage.tokens.output,
                calls: usage.calls,
                cost: usage.cost,
            })
        })
    }
}
