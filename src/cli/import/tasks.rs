//! Tasks and saved state. What the store already has stays as it is.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::{Timestamp, tz::TimeZone};
use serde_json::json;

use super::{Install, Names, Report, files::cite};
use crate::{
    config::desired::Schedule,
    domain::{
        ids::digest,
        names::Name,
        time::{now, timestamp},
    },
    policy::calendar::When,
    store::{Db, original, tasks::Task},
};

pub fn save(db: &Db, install: &Install, names: &Names, report: &mut Report) -> Result<()> {
    let (finished, live): (Vec<_>, Vec<_>) = install
        .data
        .tasks
        .iter()
        .partition(|task| task.status == "completed");
    if !install.data.tasks.is_empty() {
        report.left_behind.add(format!(
            "the log of past runs, and finished tasks ({})",
            finished.len()
        ));
    }
    for old in live {
        let group = names
            .get(&old.group_folder)
            .ok_or_else(|| format!("there is no group {}", old.group_folder));
        match group.and_then(|group| task(old, group, &install.zone, report)) {
            Ok(task) if db.task(&task.name)?.is_some() => {}
            Ok(task) => {
                cite(install, &task.name, &old.prompt, report);
                db.save_task(&task)?;
                report.tasks += 1;
            }
            Err(why) => report
                .left_behind
                .add(format!("task {} of {}: {why}", old.id, old.group_folder)),
        }
    }
    for original::Saved {
        group_folder,
        key,
        value,
    } in &install.data.state
    {
        let about = format!("the saved value {key:?} of {group_folder}");
        let Some(group) = names.get(group_folder) else {
            report
                .left_behind
                .add(format!("{about}: there is no such group"));
            continue;
        };
        let value = json!(value).to_string();
        match db.state(group, key)? {
            Some(ours) if ours == value => {}
            Some(_) => report
                .left_behind
                .add(format!("{about}: another is already here")),
            None => match db.save_state(group, key, &value) {
                Ok(()) => report.state += 1,
                Err(error) if error.is::<rusqlite::Error>() => bail!(error),
                Err(limit) => report.left_behind.add(format!("{about}: {limit}")),
            },
        }
    }
    Ok(())
}

fn task(
    old: &original::Task,
    group: &Name,
    zone: &TimeZone,
    report: &mut Report,
) -> Result<Task, String> {
    let (value, due) = (
        old.schedule_value.trim(),
        old.next_run.parse::<Timestamp>().ok(),
    );
    let when = match (&*old.schedule_type, due) {
        ("cron", _) => When::parse(Some(&crontab(value)), None, None, zone)?,
        ("interval", _) => {
            let digits = value
                .split(|c: char| !c.is_ascii_digit())
                .next()
                .unwrap_or_default();
            let period = digits
                .parse()
                .map_err(|_| format!("{value:?} is not a number of milliseconds"))?;
            // The original looks for due tasks once a minute.
            When::Every(Duration::from_millis(period).max(Duration::from_secs(60)))
        }
        ("once", Some(due)) => When::At(due),
        ("once", None) => When::parse(None, None, Some(value), zone)?,
        (other, _) => return Err(format!("{other:?} is no kind of schedule")),
    };
    let (is_cron, due) = (
        matches!(when, When::Cron(_)),
        due.map(|due| due.as_millisecond()),
    );
    let schedule = Schedule {
        group: group.clone(),
        when,
        zone: zone.clone(),
        prompt: old.prompt.clone(),
        isolated: old.context_mode != "group",
        chat: None,
        catch_up: true,
        gate: None,
    };
    let start = due.filter(|_| !is_cron).unwrap_or_else(now);
    let task = Task::new(
        &format!("task.{}", &digest(&old.id)[..12]),
        false,
        &schedule,
        start,
    );
    // An overdue task runs once at the start, as it would have in the original.
    let next = due
        .filter(|due| !is_cron || *due < now())
        .or(task.next)
        .ok_or("it would never run")?;
    if let Some(due) = due.filter(|_| is_cron) {
        let before = timestamp(due - 60_000);
        if schedule
            .when
            .next(before, before, zone)
            .is_none_or(|ours| ours.as_millisecond() > due)
        {
            let (name, due, zone) = (
                &task.name,
                timestamp(due),
                zone.iana_name().unwrap_or("the system's zone"),
            );
            report.review.add(format!(
                "{name}: the original had it due at {due}, which {value:?} is not in {zone}; if that zone is wrong, \
                 cancel the task and import again with TZ set"
            ));
        }
    }
    Ok(Task {
        next: Some(next),
        paused: old.status != "active",
        ..task
    })
}

/// An expression of the cron-parser package as a crontab line. `L`, `#` and `H` have no such form,
/// and are left for the calendar to refuse.
fn crontab(expression: &str) -> String {
    let expression = match expression {
        "@secondly" | "@minutely" => "* * * * *",
        "@weekdays" => "0 0 * * 1-5",
        "@weekends" => "0 0 * * 0,6",
        other => other,
    };
    let expression = expression.replace('?', "*");
    // Seconds, which come first, never counted.
    let ([_, minute, hour, day, month, weekday] | [minute, hour, day, month, weekday]) =
        expression.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return expression;
    };
    // There `*/2` restricts a day field like any list, so that either of the two may match.
    match day == "*" || weekday == "*" {
        true => format!("{minute} {hour} {day} {month} {weekday}"),
        false => format!(
            "{minute} {hour} {} {month} {}",
            day.replace('*', "1-31"),
            weekday.replace('*', "0-6")
        ),
    }
}
