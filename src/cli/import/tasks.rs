//! Imports tasks and saved values. What the store already has is never overwritten.

use std::time::Duration;

use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};
use serde_json::json;

use super::{
    cron::to_crontab,
    install::Install,
    names::GroupNames,
    outdated,
    record::{Item, LEFT_OUT_REASON, Record},
    report::Report,
};
use crate::{
    cli::time::zone_name,
    config::desired::Schedule,
    domain::{ids::digest, time::TimeExt},
    policy::{calendar::When, saved_state},
    schedule::task,
    store::{Db, original, tasks::Task},
};

/// How often the original looks for tasks that are due.
const ORIGINAL_POLL_INTERVAL: Duration = Duration::from_secs(60);

/// How much of the digest of a task's old id goes into its new name.
const NAME_DIGEST_LENGTH: usize = 12;

pub fn save(
    db: &Db,
    install: &Install,
    names: &GroupNames,
    record: &mut Record,
    report: &mut Report,
) -> Result<()> {
    save_tasks(db, install, names, record, report)?;
    for saved in &install.tables.saved_values {
        save_value(db, saved, names, record, report)?;
    }
    Ok(())
}

fn save_tasks(
    db: &Db,
    install: &Install,
    names: &GroupNames,
    record: &mut Record,
    report: &mut Report,
) -> Result<()> {
    let old_tasks = &install.tables.tasks;
    let (finished, unfinished): (Vec<_>, Vec<_>) = old_tasks
        .iter()
        .partition(|task| task.status == "completed");
    if !old_tasks.is_empty() {
        report.left_behind.add(format!(
            "the log of past runs, and finished tasks ({})",
            finished.len()
        ));
    }
    for old in unfinished {
        let subject = format!("task {} of {}", old.id, old.group_folder);
        let task = match convert_task(old, names, &install.zone, db.now(), report) {
            Ok(task) => task,
            Err(reason) => {
                report.left_behind.add(format!("{subject}: {reason}"));
                continue;
            }
        };
        let item = Item::Task { id: &old.id };
        if db.task(&task.name)?.is_none() {
            if record.is_left_out(item) {
                report
                    .left_behind
                    .add(format!("{subject}: {LEFT_OUT_REASON}"));
                continue;
            }
            outdated::report_lines(install, &task.name, &old.prompt, report);
            db.save_task(&task)?;
            report.tasks += 1;
        }
        record.add(item);
    }
    Ok(())
}

fn save_value(
    db: &Db,
    saved: &original::SavedValue,
    names: &GroupNames,
    record: &mut Record,
    report: &mut Report,
) -> Result<()> {
    let subject = format!("the saved value {:?} of {}", saved.key, saved.group_folder);
    let Some(group) = names.get(&saved.group_folder) else {
        let note = format!("{subject}: there is no such group");
        report.left_behind.add(note);
        return Ok(());
    };
    let value = json!(saved.value).to_string();
    let item = Item::SavedValue {
        folder: &saved.group_folder,
        key: &saved.key,
    };
    if let Some(existing) = db.state(group, &saved.key)? {
        if existing == value {
            record.add(item);
        } else {
            let note = format!("{subject}: another is already here");
            report.left_behind.add(note);
        }
        return Ok(());
    }
    if record.is_left_out(item) {
        report
            .left_behind
            .add(format!("{subject}: {LEFT_OUT_REASON}"));
        return Ok(());
    }
    let other_keys = db.count_other_state_keys(group, &saved.key)?;
    if let Err(limit) = saved_state::check(&saved.key, &value, other_keys) {
        report.left_behind.add(format!("{subject}: {limit}"));
        return Ok(());
    }
    db.save_state(group, &saved.key, &value)?;
    record.add(item);
    report.state += 1;
    Ok(())
}

/// The new task, or the reason why there can be none.
fn convert_task(
    old: &original::Task,
    names: &GroupNames,
    zone: &TimeZone,
    now: Timestamp,
    report: &mut Report,
) -> Result<Task, String> {
    let group = names
        .get(&old.group_folder)
        .ok_or_else(|| format!("there is no group {}", old.group_folder))?;
    let old_due = old.next_run.parse::<Timestamp>().ok();
    let schedule = Schedule {
        group: group.clone(),
        when: convert_when(old, old_due, zone)?,
        zone: zone.clone(),
        prompt: old.prompt.clone(),
        is_reminder: false,
        isolated: old.context_mode != "group",
        chat: None,
        catch_up: true,
        gate: None,
        model: None,
    };
    let name = format!("task.{}", &digest(&old.id)[..NAME_DIGEST_LENGTH]);
    let is_cron = matches!(schedule.when, When::Cron(_));

    let start = match old_due {
        Some(due) if !is_cron => due,
        _ => now,
    };
    let task = task::new(&name, &schedule, start);
    let next = match old_due {
        // An overdue task runs once at the start, as it would have in the original.
        Some(due) if !is_cron || due < now => due,
        _ => task.next.ok_or("it would never run")?,
    };

    if let Some(due) = old_due.filter(|_| is_cron) {
        check_zone(&name, old, &schedule, due, report);
    }
    Ok(Task {
        next: Some(next),
        paused: old.status != "active",
        ..task
    })
}

fn convert_when(
    old: &original::Task,
    due: Option<Timestamp>,
    zone: &TimeZone,
) -> Result<When, String> {
    let value = old.schedule_value.trim();
    match old.schedule_type.as_str() {
        "cron" => When::parse(Some(&to_crontab(value)), None, None, zone),
        "interval" => {
            let leading_digits = value
                .split(|c: char| !c.is_ascii_digit())
                .next()
                .unwrap_or_default();
            let period = leading_digits
                .parse()
                .map(Duration::from_millis)
                .map_err(|_| format!("{value:?} is not a number of milliseconds"))?;
            Ok(When::Every(period.max(ORIGINAL_POLL_INTERVAL)))
        }
        "once" => match due {
            Some(due) => Ok(When::At(due)),
            None => When::parse(None, None, Some(value), zone),
        },
        other => Err(format!("{other:?} is no kind of schedule")),
    }
}

/// Reports a cron task that is not due here when it was due in the original. The likely cause is
/// that the original ran in another time zone.
fn check_zone(
    name: &str,
    old: &original::Task,
    schedule: &Schedule,
    due: Timestamp,
    report: &mut Report,
) {
    let minute_before = due.minus(Duration::from_secs(60));
    let next = schedule
        .when
        .next(minute_before, minute_before, &schedule.zone);
    if next.is_some_and(|next| next <= due) {
        return;
    }
    let value = old.schedule_value.trim();
    let zone = zone_name(&schedule.zone);
    report.review.add(format!(
        "{name}: the original had it due at {due}, which {value:?} is not in {zone}; if that zone \
         is wrong, cancel the task and import again with TZ set and --restore-deleted"
    ));
}
