//! Turns due schedules into inbox rows. The row and the next time commit together, so no
//! occurrence runs twice.

mod listing;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use self::listing::{Listed, Query, list, list_offline};
use crate::{
    config::desired::Desired,
    domain::{
        audit::AuditKind,
        time::{now, timestamp},
    },
    mcp::Current,
    store::{
        Db, Store, Topic,
        inbox::{Body, Kind, Message},
        tasks::Task,
    },
};

/// A run that is later than this was missed.
const GRACE: i64 = 60_000;

/// Runs until it is dropped.
pub async fn run(store: Store, current: Current) -> Result<std::convert::Infallible> {
    let (timer, started) = (store.clock().alarm()?, now());
    let mut changed = store.watch(Topic::Tasks);
    loop {
        let desired = current.borrow().desired.clone();
        let notes = store.run_with_retry(move |db| {
            db.due_tasks(now())?
                .into_iter()
                .map(|task| claim(db, &desired, task, started))
                .collect::<Result<Vec<_>>>()
        });
        for (task, note) in notes.await {
            store.audit(&task.group, AuditKind::Schedule, &task.name, &note);
        }
        changed.mark_unchanged();
        let next = store.run_with_retry(|db| db.next_due()).await;
        tokio::select! {
            slept = timer.sleep_until(next.map(timestamp)) => slept?,
            _ = changed.changed() => {}
        }
    }
}

fn claim(db: &Db, desired: &Desired, mut task: Task, started: i64) -> Result<(Task, String)> {
    let due = task.next.unwrap_or_default();
    let missed = due < started || now() - due > GRACE;
    task.next = task
        .runs_after(now().max(due))
        .ok()
        .and_then(|mut runs| runs.next());
    db.save_task(&task)?;
    let note = match (missed, task.plan.catch_up) {
        (true, false) => format!("skipped what was missed since {}", timestamp(due)),
        _ => match enqueue(db, desired, &task, due)? {
            Err(why) => format!("skipped: {why}"),
            Ok(()) if missed => format!("runs once for what was missed since {}", timestamp(due)),
            Ok(()) => "due".into(),
        },
    };
    Ok((task, note))
}

/// The inner error says why the task cannot run now.
fn enqueue(db: &Db, desired: &Desired, task: &Task, due: i64) -> Result<Result<(), &'static str>> {
    let Some(group) = desired.groups.get(&task.group) else {
        return Ok(Err("its group is not in the config"));
    };
    if db
        .runs(&task.name, 1)?
        .iter()
        .any(|run| run.outcome.is_none())
    {
        return Ok(Err("its last run has not finished"));
    }
    let plan = &task.plan;
    let chat = plan
        .chat
        .clone()
        .filter(|chat| group.chats.contains(chat))
        .unwrap_or_else(|| group.home_chat());
    let body = Body {
        text: plan.prompt.clone(),
        isolated: plan.isolated,
        gate: plan.gate.clone(),
        ..Body::default()
    };
    let message = Message {
        group: group.name.clone(),
        chat,
        task: Some(task.name.clone()),
        sender: String::new(),
        time: timestamp(due),
        body,
    };
    db.receive(Kind::Turn, &message).map(|_| Ok(()))
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Run,
    Pause,
    Resume,
    Cancel,
}

pub fn act(db: &Db, desired: &Desired, name: &str, action: Action) -> Result<()> {
    let task = db
        .task(name)?
        .with_context(|| format!("there is no task `{name}`"))?;
    match action {
        Action::Run => enqueue(db, desired, &task, now())?
            .map_err(|why| anyhow::anyhow!("`{name}` cannot run: {why}")),
        Action::Pause => db.save_task(&Task {
            paused: true,
            ..task
        }),
        Action::Resume if !task.paused => Ok(()),
        // What fell in the pause is not caught up, but a task for one time still gets its run.
        Action::Resume => db.save_task(&Task {
            paused: false,
            next: task.runs_after(now())?.next().or(task.next),
            ..task
        }),
        Action::Cancel => {
            ensure!(
                !task.declared,
                "`{name}` is declared in the config; remove it there, or pause it"
            );
            db.delete_task(name)
        }
    }
}
