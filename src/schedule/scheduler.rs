//! Turns due tasks into inbox rows. The row and the task's next time commit together, so that no
//! occurrence runs twice.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use jiff::Timestamp;

use super::{
    clock_jump,
    task::{enqueue, next_run, reason_to_wait},
};
use crate::{
    config::{desired::Desired, live::LiveConfig},
    domain::{audit::AuditKind, time::TimeExt},
    store::{Db, Store, Topic, tasks::Task},
};

/// A run that is later than this was missed.
const MAX_LATENESS: Duration = Duration::from_secs(60);

const REPLANNED: &str = "planned again, because the clock went back";

/// A task that was due, and what was done about it.
struct Claimed {
    task: Task,
    note: String,
}

/// What one look at the tasks did.
pub(super) struct Round {
    claimed: Vec<Claimed>,
    next_due: Option<Timestamp>,
    time: Timestamp,
}

/// Runs until it is dropped, or its timer fails.
pub async fn run(store: Store, config: LiveConfig) -> Result<Infallible> {
    let alarm = store.clock().alarm()?;
    let started = store.clock().now();
    let mut tasks_changed = store.watch(Topic::Tasks);
    let mut config = config.subscribe();
    // The clock may have shown any time before this start.
    let mut last_round = Timestamp::MAX;
    loop {
        tasks_changed.mark_unchanged();
        let desired = config.get();
        let round = store.run_with_retry(move |db| run_round(db, &desired, started, last_round));
        let round = round.await;
        last_round = round.time;
        for Claimed { task, note } in round.claimed {
            store.audit(&task.group, AuditKind::Schedule, &task.name, &note);
        }
        tokio::select! {
            slept = alarm.sleep_until(round.next_due) => slept?,
            _ = tasks_changed.changed() => {}
            () = config.changed() => {}
        }
    }
}

/// `started` is when the scheduler started.
pub(super) fn run_round(
    db: &Db,
    desired: &Desired,
    started: Timestamp,
    last_round: Timestamp,
) -> Result<Round> {
    let mut claimed = Vec::new();
    if clock_jump::went_back(last_round, db.now()) {
        db.end_deferrals()?;
        db.retry_sends()?;
        for task in clock_jump::replan(db)? {
            let note = REPLANNED.into();
            claimed.push(Claimed { task, note });
        }
    }
    for task in db.due_tasks()? {
        // A task that has nowhere to run stays due.
        if reason_to_wait(desired, &task).is_none() {
            claimed.push(claim(db, desired, task, started)?);
        }
    }
    Ok(Round {
        claimed,
        next_due: db.next_due_after(db.now())?,
        time: db.now(),
    })
}

fn claim(db: &Db, desired: &Desired, mut task: Task, started: Timestamp) -> Result<Claimed> {
    let due = task.next.unwrap_or_default();
    // A start that seems to be in the future was dated by a clock that has been put back since.
    let fell_in_downtime = due < started && started <= db.now();
    let missed = fell_in_downtime || db.now().elapsed_since(due) > MAX_LATENESS;
    task.next = next_run(&task, db.now());
    db.save_task(&task)?;
    let note = if missed && clock_jump::missed_nothing(db, &task, due)? {
        "skipped: the clock went forward, and no run was missed".into()
    } else if missed && !task.plan.catch_up {
        format!("skipped what was missed since {due}")
    } else if let Some(obstacle) = enqueue(db, desired, &task, due)? {
        format!("skipped: {obstacle}")
    } else if missed {
        format!("runs once for what was missed since {due}")
    } else {
        "due".into()
    };
    Ok(Claimed { task, note })
}
