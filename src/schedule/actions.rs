//! Changes to tasks: by the config, by an operator, or by an agent.

use std::collections::HashMap;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::task::{self, Obstacle};
use crate::{
    config::desired::Desired,
    store::{Db, tasks::Task},
};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Run,
    Pause,
    Resume,
    Cancel,
}

#[derive(Debug, thiserror::Error)]
pub enum ActionError {
    #[error("there is no task `{0}`")]
    NotFound(String),
    #[error("`{0}` cannot run: {1}")]
    CannotRun(String, Obstacle),
    #[error("`{0}` is declared in the config; remove it there, or pause it")]
    Declared(String),
}

/// Fails with an [`ActionError`], or with an error of the store.
pub fn act(db: &Db, desired: &Desired, name: &str, action: Action) -> Result<()> {
    let Some(task) = db.task(name)? else {
        // A task whose row cannot be read can still be cancelled.
        if action == Action::Cancel && db.delete_task(name)? {
            return db.withdraw_runs(name);
        }
        bail!(ActionError::NotFound(name.into()));
    };
    match action {
        Action::Run => match task::enqueue(db, desired, &task, db.now())? {
            Some(obstacle) => bail!(ActionError::CannotRun(task.name, obstacle)),
            None => Ok(()),
        },
        Action::Pause => db.save_task(&Task {
            paused: true,
            ..task
        }),
        Action::Resume if !task.paused => Ok(()),
        Action::Resume => {
            // Runs that fell in the pause are not caught up, but a task for one time still gets its
            // run.
            let next = task::runs_after(&task, db.now())?.next().or(task.next);
            db.save_task(&Task {
                paused: false,
                next,
                ..task
            })
        }
        Action::Cancel if task.declared => bail!(ActionError::Declared(task.name)),
        Action::Cancel => {
            db.delete_task(name)?;
            // Any other run of it that still waits is dropped when its turn comes.
            if task::reason_to_wait(desired, &task).is_some() {
                db.withdraw_runs(name)?;
            }
            Ok(())
        }
    }
}

/// Makes the config's schedules, and only those, the declared tasks. One whose times did not change
/// keeps its next run, even if that has passed.
pub fn declare(db: &Db, desired: &Desired) -> Result<()> {
    let mut stored: HashMap<_, _> = db
        .declared_tasks()?
        .into_iter()
        .map(|task| (task.name.clone(), task))
        .collect();
    for (name, schedule) in &desired.schedules {
        let Some(old) = stored.remove(&**name) else {
            db.save_task(&task::declared(name, schedule, db.now()))?;
            continue;
        };
        let plan = task::plan_of(schedule);
        if plan.when != old.plan.when || plan.timezone != old.plan.timezone {
            db.save_task(&Task {
                paused: old.paused,
                ..task::declared(name, schedule, db.now())
            })?;
        } else if plan != old.plan || schedule.group != old.group {
            db.save_task(&Task {
                plan,
                group: schedule.group.clone(),
                ..old
            })?;
        }
    }
    stored
        .keys()
        .try_for_each(|name| db.delete_task(name).map(drop))
}
