//! Turns due tasks into inbox rows. The row and the task's next time commit together, so that no
//! occurrence runs twice.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use jiff::Timestamp;

use super::task::{enqueue, runs_after};
use crate::{
    config::{desired::Desired, live::LiveConfig},
    domain::{audit::AuditKind, time::TimeExt},
    store::{Db, Store, Topic, tasks::Task},
};

/// A run that is later than this was missed.
const MAX_LATENESS: Duration = Duration::from_secs(60);

/// A task that was due, and what was done about it.
struct Claimed {
    task: Task,
    note: String,
}

/// Runs until it is dropped, or its timer fails.
pub async fn run(store: Store, config: LiveConfig) -> Result<Infallible> {
    let alarm = store.clock().alarm()?;
    let started = store.clock().now();
    let mut tasks_changed = store.watch(Topic::Tasks);
    loop {
        let desired = config.get();
        let claims = store.run_with_retry(move |db| claim_due_tasks(db, &desired, started));
        for Claimed { task, note } in claims.await {
            store.audit(&task.group, AuditKind::Schedule, &task.name, &note);
        }
        tasks_changed.mark_unchanged();
        let next_due = store.run_with_retry(|db| db.next_due()).await;
        tokio::select! {
            slept = alarm.sleep_until(next_due) => slept?,
            _ = tasks_changed.changed() => {}
        }
    }
}

fn claim_due_tasks(db: &Db, desired: &Desired, started: Timestamp) -> Result<Vec<Claimed>> {
    db.due_tasks()?
        .into_iter()
        .map(|task| claim(db, desired, task, started))
        .collect()
}

/// `started` is when the scheduler started.
fn claim(db: &Db, desired: &Desired, mut task: Task, started: Timestamp) -> Result<Claimed> {
    let due = task.next.unwrap_or_default();
    let missed = due < started || db.now().elapsed_since(due) > MAX_LATENESS;
    task.next = runs_after(&task, db.now().max(due))
        .ok()
        .and_then(|mut runs| runs.next());
    db.save_task(&task)?;
    let note = if missed && !task.plan.catch_up {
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
