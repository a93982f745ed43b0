//! Declared schedules and the tasks that agents make, in one table.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::{Result, anyhow};
use jiff::tz::TimeZone;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::db::{Db, Topic, decoded, parsed};
use crate::{
    config::desired::Schedule,
    domain::{
        names::{ChatId, Name},
        time::{now, timestamp},
    },
    policy::calendar::When,
};

#[derive(Debug, Clone)]
pub struct Task {
    pub name: String,
    pub group: Name,
    pub declared: bool,
    pub plan: Plan,
    /// Where `every` counts from.
    pub start: i64,
    /// Absent when it will never run again.
    pub next: Option<i64>,
    pub paused: bool,
}

/// When a task runs, and what it does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// As [`When`] prints it.
    pub when: String,
    /// Absent for the system's zone, where that has no name.
    pub timezone: Option<String>,
    pub prompt: String,
    pub isolated: bool,
    pub chat: Option<ChatId>,
    pub catch_up: bool,
    pub gate: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub due: jiff::Timestamp,
    /// Absent while it waits or runs.
    pub outcome: Option<String>,
    pub error: Option<String>,
}

impl Task {
    pub fn new(name: &str, declared: bool, schedule: &Schedule, start: i64) -> Self {
        let next = schedule
            .when
            .next(timestamp(start), timestamp(start), &schedule.zone)
            .map(|time| time.as_millisecond());
        Self {
            name: name.into(),
            group: schedule.group.clone(),
            declared,
            plan: Plan::of(schedule),
            start,
            next,
            paused: false,
        }
    }

    pub fn zone(&self) -> Result<TimeZone> {
        Ok(self
            .plan
            .timezone
            .as_deref()
            .map_or_else(|| Ok(TimeZone::system()), TimeZone::get)?)
    }

    /// Its runs later than `after`.
    pub fn runs_after(&self, after: i64) -> Result<impl Iterator<Item = i64> + use<>> {
        let (when, zone) = (
            self.plan
                .when
                .parse::<When>()
                .map_err(|error| anyhow!(error))?,
            self.zone()?,
        );
        let start = timestamp(self.start);
        let mut last = timestamp(after);
        Ok(std::iter::from_fn(move || {
            last = when.next(last, start, &zone)?;
            Some(last.as_millisecond())
        }))
    }
}

impl Plan {
    fn of(schedule: &Schedule) -> Self {
        let Schedule {
            when,
            zone,
            prompt,
            isolated,
            chat,
            catch_up,
            gate,
            ..
        } = schedule;
        let (when, timezone) = (when.to_string(), zone.iana_name().map(Into::into));
        Self {
            when,
            timezone,
            prompt: prompt.clone(),
            isolated: *isolated,
            chat: chat.clone(),
            catch_up: *catch_up,
            gate: gate.clone(),
        }
    }
}

fn task(row: &Row) -> rusqlite::Result<Task> {
    let (group, plan) = (parsed(row, 1)?, decoded(row, 3)?);
    Ok(Task {
        name: row.get(0)?,
        group,
        declared: row.get(2)?,
        plan,
        start: row.get(4)?,
        next: row.get(5)?,
        paused: row.get(6)?,
    })
}

impl Db<'_> {
    /// Makes these, and only these, the declared schedules. One whose times did not change keeps its
    /// next run, even if that has passed.
    pub fn declare_schedules(&self, schedules: &BTreeMap<Name, Arc<Schedule>>) -> Result<()> {
        let stored = self.all("SELECT * FROM tasks WHERE declared", [], task)?;
        let mut stored: HashMap<_, _> = stored
            .into_iter()
            .map(|task| (task.name.clone(), task))
            .collect();
        for (name, schedule) in schedules {
            let plan = Plan::of(schedule);
            match stored.remove(&**name) {
                Some(old) if old.plan == plan && old.group == schedule.group => {}
                Some(old)
                    if (&old.plan.when, &old.plan.timezone) == (&plan.when, &plan.timezone) =>
                {
                    self.save_task(&Task {
                        plan,
                        group: schedule.group.clone(),
                        ..old
                    })?;
                }
                old => self.save_task(&Task {
                    paused: old.is_some_and(|old| old.paused),
                    ..Task::new(name, true, schedule, now())
                })?,
            }
        }
        stored.keys().try_for_each(|name| self.delete_task(name))
    }

    pub fn save_task(&self, task: &Task) -> Result<()> {
        self.wake(Topic::Tasks);
        let Task {
            name,
            group,
            declared,
            plan,
            start,
            next,
            paused,
        } = task;
        let row = params![
            name,
            &**group,
            declared,
            serde_json::to_string(plan)?,
            start,
            next,
            paused
        ];
        self.exec("REPLACE INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            .map(drop)
    }

    /// A run of it that still waits is dropped when its turn comes.
    pub fn delete_task(&self, name: &str) -> Result<()> {
        self.wake(Topic::Tasks);
        self.exec("DELETE FROM tasks WHERE name = ?", [name])
            .map(drop)
    }

    pub fn task(&self, name: &str) -> Result<Option<Task>> {
        self.first("SELECT * FROM tasks WHERE name = ?", [name], task)
    }

    pub fn tasks(&self, group: Option<&str>) -> Result<Vec<Task>> {
        self.all(
            "SELECT * FROM tasks WHERE grp = coalesce(?, grp) ORDER BY name",
            [group],
            task,
        )
    }

    pub fn due_tasks(&self, now: i64) -> Result<Vec<Task>> {
        self.all(
            "SELECT * FROM tasks WHERE NOT paused AND next <= ? ORDER BY next LIMIT 500",
            [now],
            task,
        )
    }

    pub fn next_due(&self) -> Result<Option<i64>> {
        self.value("SELECT min(next) FROM tasks WHERE NOT paused", [])
    }

    /// A task's latest runs, newest first.
    pub fn runs(&self, name: &str, limit: u32) -> Result<Vec<Run>> {
        self.all(
            "SELECT time, outcome, error FROM inbox WHERE task = ? ORDER BY id DESC LIMIT ?",
            params![name, limit],
            |row| {
                Ok(Run {
                    due: timestamp(row.get(0)?),
                    outcome: row.get(1)?,
                    error: row.get(2)?,
                })
            },
        )
    }
}
