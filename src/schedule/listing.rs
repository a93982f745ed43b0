//! Schedules and tasks with their coming and past runs.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    config::desired::Desired,
    domain::{
        names::Name,
        state_dir::StateDir,
        time::{now, timestamp},
    },
    store::{
        Db, Store,
        tasks::{Run, Task},
    },
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Query {
    pub group: Option<Name>,
    /// List the runs after this time, rather than those to come.
    pub from: Option<i64>,
    pub next: usize,
    pub history: u32,
}

pub fn list(db: &Db, query: &Query) -> Result<Vec<Listed>> {
    let listed = |task: Task| {
        Listed::new(
            db.runs(&task.name, query.history)?,
            task,
            query.from,
            query.next,
        )
    };
    db.tasks(query.group.as_deref())?
        .into_iter()
        .map(listed)
        .collect()
}

/// With no daemon: the schedules as the config has them now, and what a store adds if there is one.
pub async fn list_offline(desired: &Desired, query: Query) -> Result<Vec<Listed>> {
    let (database, asked) = (
        StateDir::new(&desired.settings.state_dir).database(),
        query.clone(),
    );
    let stored = if database.exists() {
        Store::open(&database, crate::domain::clock::Clock::System)?
            .run(move |db| list(db, &asked))
            .await?
    } else {
        vec![]
    };
    let mut stored: BTreeMap<_, _> = stored
        .into_iter()
        .map(|task| (task.name.clone(), task))
        .collect();
    let mut listed = Vec::new();
    for (name, schedule) in desired.schedules.iter().filter(|(_, schedule)| {
        query
            .group
            .as_ref()
            .is_none_or(|only| *only == schedule.group)
    }) {
        let task = Task::new(name, true, schedule, query.from.unwrap_or_else(now));
        let before = stored.remove(&**name).filter(|before| {
            (&before.when, &before.timezone) == (&task.plan.when, &task.plan.timezone)
        });
        listed.push(match before {
            Some(before) => Listed {
                prompt: task.plan.prompt,
                group: task.group.to_string(),
                ..before
            },
            None => Listed::new(vec![], task, query.from, query.next)?,
        });
    }
    Ok(listed
        .into_iter()
        .chain(stored.into_values().filter(|task| !task.declared))
        .collect())
}

/// A task as `tasks` and `list_tasks` show it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listed {
    pub name: String,
    pub group: String,
    pub next: Vec<String>,
    pub when: String,
    pub timezone: Option<String>,
    pub declared: bool,
    pub paused: bool,
    pub prompt: String,
    pub history: Vec<Run>,
}

impl Listed {
    /// With `count` runs after `from`. By default they start with the one that is stored as next.
    pub fn new(history: Vec<Run>, task: Task, from: Option<i64>, count: usize) -> Result<Self> {
        let zone = task.zone()?;
        let stored = task.next.filter(|_| from.is_none());
        let runs = stored
            .into_iter()
            .chain(task.runs_after(from.unwrap_or_else(|| now().max(stored.unwrap_or(0))))?);
        let local = |time| {
            format!(
                "{:.0}",
                timestamp(time).display_with_offset(zone.to_offset(timestamp(time)))
            )
        };
        let next = runs
            .take(if task.paused { 0 } else { count })
            .map(local)
            .collect();
        let Task {
            name,
            group,
            declared,
            paused,
            plan,
            ..
        } = task;
        Ok(Self {
            name,
            group: group.to_string(),
            next,
            when: plan.when,
            timezone: plan.timezone,
            declared,
            paused,
            prompt: plan.prompt,
            history,
        })
    }
}
