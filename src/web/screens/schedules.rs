//! The week ahead, and each schedule and task with its last runs.

use std::collections::BTreeMap;

use jiff::{
    Timestamp, ToSpan,
    civil::{Date, Time},
};
use maud::{Markup, html};

use crate::{
    api::{routes::extract::QueryParams, types::TaskAction},
    domain::text::clip,
    schedule::{Action, ListedTask, TaskQuery},
    store::{inbox::Outcome, tasks::Run},
    web::{
        actions::{Button, TASK},
        document::Page,
        error::PageResult,
        format::{Tone, badge, empty},
        frame::{Frame, Section},
    },
};

const DAYS: usize = 7;
const PAST_RUNS: u32 = 5;
const MAX_TEXT_BYTES: usize = 400;

/// One that has this many runs within the week is listed apart from the days.
const COMING_RUNS: u16 = 50;

/// With more groups than this, the screen shows one of them at a time.
const MAX_GROUPS_TOGETHER: usize = 20;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Query {
    group: String,
}

pub async fn show(frame: Frame, QueryParams(query): QueryParams<Query>) -> PageResult<Page> {
    let is_of_one_group = frame.status.groups.len() > MAX_GROUPS_TOGETHER;
    let group = frame
        .choose_group(&query.group)?
        .filter(|_| is_of_one_group);
    let query = TaskQuery {
        group: group.clone(),
        from: None,
        next: COMING_RUNS,
        history: PAST_RUNS,
    };
    let mut tasks = frame.daemon.tasks(&query).await?;
    tasks.sort_by_cached_key(|task| coming_runs(task).next().unwrap_or(Timestamp::MAX));
    let content = html! {
        div .line.top {
            h1 { "Schedules" }
            @if let Some(group) = &group { (frame.group_picker(Section::Schedules, group)) }
        }
        @if tasks.is_empty() {
            (empty("Nothing is scheduled. Ask for a reminder under Chat, or add `[schedules.NAME]` to the config."))
        } @else {
            h2 { "The week ahead" }
            (week(&frame, &tasks))
            h2 { "All schedules and tasks" }
            div .halves { @for task in &tasks { (card(&frame, task)) } }
        }
    };
    Ok(frame.page(Section::Schedules, "Schedules", content))
}

fn coming_runs(task: &ListedTask) -> impl Iterator<Item = Timestamp> {
    task.next.iter().filter_map(|time| time.parse().ok())
}

/// An agent's task has a name that says nothing.
fn label(task: &ListedTask) -> &str {
    if task.declared {
        &task.name
    } else {
        &task.prompt
    }
}

fn anchor(task: &ListedTask) -> String {
    format!("task-{}", task.name)
}

fn week(frame: &Frame, tasks: &[ListedTask]) -> Markup {
    let today = frame.today();
    let dates = today.series(1.day()).take(DAYS);
    let mut days: BTreeMap<Date, Vec<(Time, &ListedTask)>> =
        dates.map(|date| (date, Vec::new())).collect();
    let mut frequent = Vec::new();
    for task in tasks {
        let runs = coming_runs(task).map(|time| frame.zone.to_datetime(time.max(frame.now)));
        let runs: Vec<_> = runs.filter(|run| days.contains_key(&run.date())).collect();
        if runs.len() == usize::from(COMING_RUNS) {
            frequent.push(task);
            continue;
        }
        for run in runs {
            days.entry(run.date()).or_default().push((run.time(), task));
        }
    }
    days.values_mut()
        .for_each(|runs| runs.sort_by_key(|(time, _)| *time));
    let link = |task: &ListedTask| {
        html! {
            a .one-line dir="auto" href=(format!("#{}", anchor(task))) { (label(task)) }
        }
    };
    html! {
        ol .card.week {
            @for (date, runs) in &days {
                li {
                    h3 { @if *date == today { "Today" } @else { (date.strftime("%a %-d %b").to_string()) } }
                    div {
                        @for (time, task) in runs {
                            p .line { span .muted { (time.strftime("%H:%M").to_string()) } (link(task)) }
                        }
                        @if runs.is_empty() { p .muted { "Nothing" } }
                    }
                }
            }
        }
        @for task in frequent { p .line { span .muted { "All week, " (task.when) ":" } (link(task)) } }
    }
}

fn card(frame: &Frame, task: &ListedTask) -> Markup {
    let button = |label, done, action, question| {
        let body = TaskAction {
            name: task.name.clone(),
            action,
        };
        Button {
            label,
            class: "",
            done,
            question,
        }
        .posting(TASK, &body)
    };
    let next = coming_runs(task).next();
    html! {
        section .card id=(anchor(task)) {
            div .line {
                h3 { (task.name) }
                (badge(Tone::Plain, if task.reminder { "reminder" } else { "prompt" }))
                @if task.paused { span .end { (badge(Tone::Busy, "paused")) } }
            }
            blockquote .foreign dir="auto" { (clip(&task.prompt, MAX_TEXT_BYTES)) }
            p .meta {
                (&*task.group) " · " (task.when)
                @if let Some(next) = next { " · next " (frame.time(next)) }
            }
            details {
                summary { "History" }
                @if task.history.is_empty() { p .muted { "It has not run yet." } }
                @for run in &task.history { (past_run(frame, run)) }
            }
            div .actions {
                (button("Run now", "It runs now.", Action::Run, None))
                @if task.paused {
                    (button("Resume", "Resumed.", Action::Resume, None))
                } @else if next.is_some() {
                    (button("Pause", "Paused.", Action::Pause, None))
                }
                @if !task.declared {
                    (button("Cancel", "Cancelled.", Action::Cancel, Some("Cancel this task for good?")))
                }
            }
        }
    }
}

fn past_run(frame: &Frame, run: &Run) -> Markup {
    html! {
        p {
            (frame.time(run.due)) " "
            @match run.outcome {
                None => (badge(Tone::Busy, "waiting")),
                Some(_) if run.unsent => (badge(Tone::Bad, "not sent")),
                Some(Outcome::Answered) => (badge(Tone::Good, "done")),
                Some(outcome @ Outcome::SetAside) => (badge(Tone::Bad, outcome)),
                Some(outcome) => (badge(Tone::Plain, outcome)),
            }
            @if let Some(error) = &run.error { " " span .foreign { (error) } }
        }
    }
}
