//! Declared schedules and the tasks that agents make, in one table.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{
    db::{Db, Millis, Topic, decoded, optional_parsed, optional_time, parsed, time},
    inbox::Outcome,
};
use crate::domain::names::{ChatId, Name};

#[derive(Debug, Clone)]
pub struct Task {
    pub name: String,
    pub group: Name,
    /// It comes from the config, and not from an agent.
    pub declared: bool,
    pub plan: Plan,
    /// The time that `every` counts from.
    pub start: Timestamp,
    /// Absent when it will never run again.
    pub next: Option<Timestamp>,
    pub paused: bool,
}

/// When a task runs, and what it does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// As [`crate::policy::calendar::When`] prints it.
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
    pub due: Timestamp,
    /// Absent while it waits or runs.
    pub outcome: Option<Outcome>,
    pub error: Option<String>,
}

fn read_task(row: &Row) -> rusqlite::Result<Task> {
    Ok(Task {
        name: row.get(0)?,
        group: parsed(row, 1)?,
        declared: row.get(2)?,
        plan: decoded(row, 3)?,
        start: time(row, 4)?,
        next: optional_time(row, 5)?,
        paused: row.get(6)?,
    })
}

impl Db<'_> {
    pub fn save_task(&self, task: &Task) -> Result<()> {
        self.wake(Topic::Tasks);
        let values = params![
            task.name,
            &*task.group,
            task.declared,
            serde_json::to_string(&task.plan)?,
            Millis(task.start),
            task.next.map(Millis),
            task.paused,
        ];
        self.exec("REPLACE INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?)", values)?;
        Ok(())
    }

    pub fn delete_task(&self, name: &str) -> Result<()> {
        self.wake(Topic::Tasks);
        self.exec("DELETE FROM tasks WHERE name = ?", [name])?;
        Ok(())
    }

    pub fn task(&self, name: &str) -> Result<Option<Task>> {
        self.first("SELECT * FROM tasks WHERE name = ?", [name], read_task)
    }

    /// The tasks of one group, or of all.
    pub fn tasks(&self, group: Option<&str>) -> Result<Vec<Task>> {
        self.all(
            "SELECT * FROM tasks WHERE grp = coalesce(?, grp) ORDER BY name",
            [group],
            read_task,
        )
    }

    pub fn declared_tasks(&self) -> Result<Vec<Task>> {
        self.all("SELECT * FROM tasks WHERE declared", [], read_task)
    }

    pub fn due_tasks(&self) -> Result<Vec<Task>> {
        let sql = "SELECT * FROM tasks WHERE NOT paused AND next <= ? ORDER BY next LIMIT 500";
        self.all(sql, [Millis(self.now())], read_task)
    }

    /// When the next task falls due.
    pub fn next_due(&self) -> Result<Option<Timestamp>> {
        let next: Option<Millis> =
            self.value("SELECT min(next) FROM tasks WHERE NOT paused", [])?;
        Ok(next.map(|millis| millis.0))
    }

    /// A task's latest runs, newest first.
    pub fn runs(&self, name: &str, limit: u32) -> Result<Vec<Run>> {
        let sql = "SELECT time, outcome, error FROM inbox WHERE task = ? ORDER BY id DESC LIMIT ?";
        self.all(sql, params![name, limit], |row| {
            Ok(Run {
                due: time(row, 0)?,
                outcome: optional_parsed(row, 1)?,
                error: row.get(2)?,
            })
        })
    }
}
