//! Puts tasks right after the clock has been wrong.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::task::next_run;
use crate::{
    domain::time::TimeExt,
    store::{Db, tasks::Task},
};

/// A clock that goes back by less than this changes nothing, so that no occurrence runs twice.
const MIN_JUMP: Duration = Duration::from_secs(5 * 60);

pub fn went_back(earlier_reading: Timestamp, now: Timestamp) -> bool {
    earlier_reading.elapsed_since(now) > MIN_JUMP
}

/// Gives a new next run to each task that was planned when the clock showed a later time than now.
/// Returns those tasks.
pub fn replan(db: &Db) -> Result<Vec<Task>> {
    let mut replanned = Vec::new();
    for mut task in db.tasks(None)? {
        let is_wrong = match task.next {
            Some(next) => next_run(&task, db.now().plus(MIN_JUMP)).is_some_and(|due| due < next),
            None => was_used_up_early(db, &task)?,
        };
        if is_wrong {
            if task.next.is_none() {
                db.withdraw_runs(&task.name)?;
            }
            task.next = next_run(&task, db.now());
            db.save_task(&task)?;
            replanned.push(task);
        }
    }
    Ok(replanned)
}

/// Whether a task for one time is over only because the clock leapt past that time. A task that
/// ran on time stays over, however far the clock is set back.
fn was_used_up_early(db: &Db, task: &Task) -> Result<bool> {
    let Some(due) = next_run(task, db.now()) else {
        return Ok(false);
    };
    let was_declared_as_past = due <= task.start;
    if was_declared_as_past {
        return Ok(true);
    }
    // A clock that shows a time before the task was made is wrong now.
    if db.now() < task.start {
        return Ok(false);
    }
    Ok(match db.last_run_at(&task.name, Timestamp::MAX)? {
        Some(ran_at) => went_back(ran_at, due),
        None => !task.plan.catch_up,
    })
}

/// Whether a task only seems to have missed a run, because it was planned while the clock was
/// behind.
pub fn missed_nothing(db: &Db, task: &Task, due: Timestamp) -> Result<bool> {
    let now = db.now();
    let started_at = Some(task.start).filter(|start| *start <= now);
    let up_to_date_at = db.last_run_at(&task.name, now)?.max(started_at);
    let real_due = up_to_date_at
        .filter(|time| *time > due)
        .and_then(|time| next_run(task, time));
    Ok(real_due.is_some_and(|real_due| real_due > now))
}
