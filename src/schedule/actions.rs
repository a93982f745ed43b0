//! Changes to tasks: by the config, by an operator, or by an agent.

use std::collections::HashMap;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::task::{self, Obstacle};
use crate::{
    config::desired::Desired,
    domain::names::Name,
    policy::calendar::When,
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
///
/// A schedule for one time that is first seen after that time does not run, since it may have run
/// under another name or on another machine. The owner is told of it.
pub fn declare(db: &Db, desired: &Desired) -> Result<()> {
    let mut stored: HashMap<_, _> = db
        .declared_tasks()?
        .into_iter()
        .map(|task| (task.name.clone(), task))
        .collect();
    let mut seen_too_late = Vec::new();
    for (name, schedule) in &desired.schedules {
        let old = stored.remove(&**name);
        let plan = task::plan_of(schedule);
        let is_new_time = old.as_ref().is_none_or(|old| old.plan.when != plan.when);
        if is_new_time && matches!(schedule.when, When::At(time) if time <= db.now()) {
            seen_too_late.push(name);
        }
        let Some(old) = old else {
            db.save_task(&task::declared(name, schedule, db.now()))?;
            continue;
        };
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
    for name in stored.keys() {
        db.delete_task(name)?;
    }
    alert_of_passed_times(db, desired, &seen_too_late)
}

/// Sends one alert, with a line for each of these schedules.
fn alert_of_passed_times(db: &Db, desired: &Desired, names: &[&Name]) -> Result<()> {
    let Some(chat) = desired.alerts_chat().filter(|_| !names.is_empty()) else {
        return Ok(());
    };
    let mut lines = Vec::new();
    for name in names {
        lines.push(format!(
            "I have not run the schedule `{name}`, because its time had passed when I first read \
             it. `nonnaclaw tasks run {name}` runs it now."
        ));
    }
    let mut alert = desired
        .compose(chat, &lines.join("\n"), None)
        .unknown_to_model();
    alert.is_alert = true;
    db.post(&alert)?;
    Ok(())
}
