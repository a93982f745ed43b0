//! Declared schedules and the tasks that agents make, in one table.

use std::cell::RefCell;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Params, Row, params};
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
    /// `prompt` is sent to the chat as it is, with no model.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_reminder: bool,
    pub isolated: bool,
    pub chat: Option<ChatId>,
    pub catch_up: bool,
    pub gate: Option<String>,
    /// The senders whose messages led an agent to make it. Absent if they are not known, and empty
    /// for the operator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked_by: Option<Vec<ChatId>>,
    /// JSON for `$reply`, if it was asked for in a thread of its chat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
}

pub struct UnreadableTask {
    pub name: String,
    pub error: String,
}

/// A run that waits for its turn, or is in it.
pub struct WaitingRun {
    pub task: String,
    pub group: Name,
    pub chat: ChatId,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub due: Timestamp,
    /// Absent while it waits or runs.
    pub outcome: Option<Outcome>,
    pub error: Option<String>,
    /// What it said has not reached its chat: that still waits, or was set aside.
    pub unsent: bool,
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
    /// The config's schedules that have had their last run.
    pub fn finished_schedules(&self) -> Result<Vec<String>> {
        let sql = "SELECT name FROM tasks WHERE declared AND next IS NULL
                   AND EXISTS (SELECT 1 FROM inbox WHERE task = name)";
        self.all(sql, [], |row| row.get(0))
    }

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

    /// False if there was no such task.
    pub fn delete_task(&self, name: &str) -> Result<bool> {
        self.wake(Topic::Tasks);
        Ok(self.exec("DELETE FROM tasks WHERE name = ?", [name])? > 0)
    }

    /// Leaves out the rows that [`Self::unreadable_tasks`] lists.
    pub(super) fn tasks_where(&self, conditions: &str, values: impl Params) -> Result<Vec<Task>> {
        let sql = format!("SELECT * FROM tasks WHERE {conditions}");
        self.all_skipping_unreadable(&sql, values, read_task)
    }

    pub fn unreadable_tasks(&self) -> Result<Vec<UnreadableTask>> {
        let unreadable = RefCell::new(Vec::new());
        self.all_readable("SELECT * FROM tasks", [], read_task, |row, error| {
            unreadable.borrow_mut().push(UnreadableTask {
                name: String::from_utf8_lossy(row.get_ref(0)?.as_bytes()?).into(),
                error: error.into(),
            });
            Ok(())
        })?;
        Ok(unreadable.into_inner())
    }

    pub fn task(&self, name: &str) -> Result<Option<Task>> {
        Ok(self.tasks_where("name = ?", [name])?.pop())
    }

    /// The tasks of one group, or of all.
    pub fn tasks(&self, group: Option<&str>) -> Result<Vec<Task>> {
        self.tasks_where("grp = coalesce(?, grp) ORDER BY name", [group])
    }

    pub fn declared_tasks(&self) -> Result<Vec<Task>> {
        self.tasks_where("declared", [])
    }

    pub fn undeclared_tasks(&self) -> Result<Vec<Task>> {
        self.tasks_where("NOT declared ORDER BY name", [])
    }

    pub fn due_tasks(&self) -> Result<Vec<Task>> {
        self.tasks_where(
            "NOT paused AND next <= ? ORDER BY next",
            [Millis(self.now())],
        )
    }

    /// When the first task falls due that is not due at `time`.
    pub fn next_due_after(&self, time: Timestamp) -> Result<Option<Timestamp>> {
        let sql = "SELECT min(next) FROM tasks WHERE NOT paused AND next > ? AND next < ?";
        let next: Option<Millis> = self.value(sql, [time, Timestamp::MAX].map(Millis))?;
        Ok(next.map(|millis| millis.0))
    }

    pub fn waiting_runs(&self) -> Result<Vec<WaitingRun>> {
        let sql = "SELECT task, grp, chat FROM inbox
                   WHERE handled IS NULL AND kind = 'turn' AND +task NOT NULL";
        let read = |row: &Row| {
            Ok(WaitingRun {
                task: row.get(0)?,
                group: parsed(row, 1)?,
                chat: parsed(row, 2)?,
            })
        };
        // The inbox sets aside its own unreadable rows.
        self.all_skipping_unreadable(sql, [], read)
    }

    /// Whether a task's last run waits for its turn, or is in it.
    pub fn has_waiting_run(&self, task: &str) -> Result<bool> {
        let sql = "SELECT handled IS NULL FROM inbox WHERE task = ? ORDER BY id DESC LIMIT 1";
        Ok(self.value(sql, [task])?.unwrap_or(false))
    }

    /// Gives a group those runs of a task in one chat that wait or were set aside.
    pub fn move_runs(&self, task: &str, chat: &ChatId, group: &Name) -> Result<()> {
        self.wake(Topic::Inbox);
        let sql = "UPDATE inbox SET grp = ? WHERE task = ? AND chat = ?
                   AND (handled IS NULL OR outcome = 'set aside')";
        self.exec(sql, [group, task, chat])?;
        Ok(())
    }

    /// Ends a task's waiting runs with no answer.
    pub fn withdraw_runs(&self, task: &str) -> Result<()> {
        self.wake(Topic::Inbox);
        let sql = "UPDATE inbox SET handled = ?, outcome = 'passed'
                   WHERE task = ? AND handled IS NULL";
        self.exec(sql, params![Millis(self.now()), task])?;
        Ok(())
    }

    pub fn chat_of_last_run(&self, task: &str) -> Result<Option<ChatId>> {
        let sql = "SELECT chat FROM inbox WHERE task = ? ORDER BY id DESC LIMIT 1";
        let chat: Option<String> = self.value(sql, [task])?;
        Ok(chat.and_then(|chat| chat.parse().ok()))
    }

    /// The latest time, up to `limit`, at which a run of a task was put into the inbox.
    pub fn last_run_at(&self, task: &str, limit: Timestamp) -> Result<Option<Timestamp>> {
        let sql = "SELECT max(received) FROM inbox WHERE task = ? AND received <= ?";
        let time: Option<Millis> = self.value(sql, params![task, Millis(limit)])?;
        Ok(time.map(|millis| millis.0))
    }

    /// A task's latest runs, newest first.
    pub fn runs(&self, name: &str, limit: u32) -> Result<Vec<Run>> {
        // One transaction settles a run and queues its message, so the two have the same time.
        let sql = "SELECT time, outcome, error, iif(outcome = 'answered', (
                       SELECT coalesce(error, '') FROM outbox WHERE outcome IS NULL
                           AND chat = inbox.chat AND created = inbox.handled
                       UNION ALL SELECT coalesce(error, '') FROM outbox WHERE outcome = 'set aside'
                           AND chat = inbox.chat AND created = inbox.handled), NULL)
                   FROM inbox WHERE task = ? ORDER BY id DESC LIMIT ?";
        self.all(sql, params![name, limit], |row| {
            let why_unsent: Option<String> = row.get(3)?;
            Ok(Run {
                due: time(row, 0)?,
                outcome: optional_parsed(row, 1)?,
                unsent: why_unsent.is_some(),
                error: why_unsent.filter(|why| !why.is_empty()).or(row.get(2)?),
            })
        })
    }
}
