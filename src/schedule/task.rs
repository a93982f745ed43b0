//! A task's times, and its runs as inbox rows.

use anyhow::{Result, anyhow};
use jiff::{Timestamp, tz::TimeZone};

use crate::{
    config::desired::{Desired, Schedule},
    policy::calendar::When,
    store::{
        Db,
        inbox::{Body, Kind, Message},
        tasks::{Plan, Task},
    },
};

/// Why a task cannot run now.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Obstacle {
    #[error("its group is not in the config")]
    NoGroup,
    #[error("its last run has not finished")]
    StillRunning,
}

/// A task that no config declares, and whose times count from `start`.
pub fn new(name: &str, schedule: &Schedule, start: Timestamp) -> Task {
    Task {
        name: name.into(),
        group: schedule.group.clone(),
        declared: false,
        plan: plan_of(schedule),
        start,
        next: schedule.when.next(start, start, &schedule.zone),
        paused: false,
    }
}

/// The task for a schedule in the config.
pub fn declared(name: &str, schedule: &Schedule, start: Timestamp) -> Task {
    Task {
        declared: true,
        ..new(name, schedule, start)
    }
}

pub fn plan_of(schedule: &Schedule) -> Plan {
    Plan {
        when: schedule.when.to_string(),
        timezone: schedule.zone.iana_name().map(Into::into),
        prompt: schedule.prompt.clone(),
        isolated: schedule.isolated,
        chat: schedule.chat.clone(),
        catch_up: schedule.catch_up,
        gate: schedule.gate.clone(),
    }
}

pub fn zone_of(task: &Task) -> Result<TimeZone> {
    match &task.plan.timezone {
        Some(name) => Ok(TimeZone::get(name)?),
        None => Ok(TimeZone::system()),
    }
}

/// The times of a task's runs that are later than `after`.
pub fn runs_after(
    task: &Task,
    after: Timestamp,
) -> Result<impl Iterator<Item = Timestamp> + use<>> {
    let when: When = task.plan.when.parse().map_err(|error| anyhow!("{error}"))?;
    let zone = zone_of(task)?;
    let start = task.start;
    let mut last = after;
    Ok(std::iter::from_fn(move || {
        last = when.next(last, start, &zone)?;
        Some(last)
    }))
}

/// Puts the run that was `due` at this time in the inbox, unless there is an obstacle.
pub fn enqueue(
    db: &Db,
    desired: &Desired,
    task: &Task,
    due: Timestamp,
) -> Result<Option<Obstacle>> {
    let Some(group) = desired.groups.get(&task.group) else {
        return Ok(Some(Obstacle::NoGroup));
    };
    if db
        .runs(&task.name, 1)?
        .iter()
        .any(|run| run.outcome.is_none())
    {
        return Ok(Some(Obstacle::StillRunning));
    }
    let plan = &task.plan;
    let chat = plan.chat.clone().filter(|chat| group.chats.contains(chat));
    let message = Message {
        group: group.name.clone(),
        chat: chat.unwrap_or_else(|| group.home_chat()),
        task: Some(task.name.clone()),
        sender: String::new(),
        time: due,
        body: Body {
            text: plan.prompt.clone(),
            isolated: plan.isolated,
            gate: plan.gate.clone(),
            ..Body::default()
        },
    };
    db.receive(Kind::Turn, &message)?;
    Ok(None)
}
