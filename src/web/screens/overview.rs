//! What needs attention, what each group is doing, and how the skills and the config are.

use maud::{Markup, html};

use super::turns;
use crate::{
    api::{
        error::ApiResult,
        page_types::Latest,
        problems::{Process, problems, processes},
        routes::extract::PathParam,
        status::{GroupStatus, ProcessState},
    },
    domain::{event::TurnOutcome, names::Name, text::printable},
    store::turns::{TurnFilter, TurnSummary},
    web::{
        document::Page,
        error::PageResult,
        format::{Tone, amount, badge, empty, with_code},
        frame::{Frame, Section},
    },
};

const RECENT_TURNS: u32 = 5;
const LOG_LINES: u32 = 300;

pub async fn show(frame: Frame) -> PageResult<Page> {
    let running = TurnFilter {
        outcome: Some(TurnOutcome::Running),
        ..TurnFilter::default()
    };
    let recent = TurnFilter {
        limit: Some(RECENT_TURNS),
        ..TurnFilter::default()
    };
    let running = frame.daemon.turns(&running).await?;
    let recent = frame.daemon.turns(&recent).await?;
    let status = &frame.status;
    let content = html! {
        h1 { "Overview" }
        (attention(&frame))
        h2 { "Groups" }
        @if status.groups.is_empty() { (empty("There is no group yet. Add `[groups.main]` to the config.")) }
        ul .grid {
            @for (name, group) in &status.groups {
                (group_card(name, group, running.iter().find(|turn| turn.group == *name)))
            }
        }
        h2 { "Latest turns" }
        (turns::list(&frame, &recent, "Nothing has been asked yet. Say hello under Chat."))
        div .halves {
            section { h2 { "Skills" } (skills(&frame)) }
            section { h2 { "Config" } (config(&frame)) }
        }
    };
    Ok(frame.page(Section::Overview, "Overview", content))
}

fn attention(frame: &Frame) -> Markup {
    let problems = problems(&frame.status);
    let approvals = frame.status.approvals.len();
    html! {
        section #attention aria-label="What needs attention" {
            @if problems.is_empty() && approvals == 0 {
                p .banner.good { "All is well. Nothing needs your attention." }
            }
            @if approvals > 0 {
                p .banner.busy {
                    a href=(Section::Approvals.path()) {
                        @if approvals == 1 { "A call waits" } @else { (approvals) " calls wait" }
                        " for your approval"
                    }
                }
            }
            @for problem in &problems {
                div .banner.bad {
                    p .subject { (problem.subject) }
                    @if problem.cause.contains('\n') {
                        pre { (printable(&problem.cause)) }
                    } @else {
                        p .foreign { (problem.cause) }
                    }
                    @if problem.is_in_queue {
                        p { a href=(Section::Queue.path()) { "Retry or drop it" } }
                    } @else {
                        p { strong { "Fix: " } (with_code(&problem.fix)) }
                    }
                }
            }
        }
    }
}

fn group_card(name: &Name, group: &GroupStatus, turn: Option<&TurnSummary>) -> Markup {
    let state = match (turn, &group.error) {
        (Some(_), _) => badge(Tone::Busy, "working"),
        (None, Some(_)) => badge(Tone::Bad, "failing"),
        (None, None) if group.waiting > 0 => badge(Tone::Busy, "waiting"),
        (None, None) => badge(Tone::Plain, "idle"),
    };
    html! {
        li .card id=(format!("group-{name}")) {
            div .line {
                h3 { a href=(Section::Chat.of_group(name)) { (&**name) } }
                @if group.admin { (badge(Tone::Plain, "admin")) }
                span .end { (state) }
            }
            @if let Some(turn) = turn {
                p .one-line { a href=(turns::link_to(turn)) { (turns::title(turn)) } }
            } @else if group.waiting > 0 {
                p { a href=(Section::Queue.path()) { (group.waiting) " in the queue" } }
            } @else if group.chats.is_empty() {
                p .muted { "Only here and in the terminal" }
            } @else {
                p .muted.one-line { (group.chats.join(", ")) }
            }
            p .muted {
                "Today " (group.cost_today.against(group.daily_cost)) " · "
                (amount(group.tokens_today)) " tokens"
            }
        }
    }
}

fn skills(frame: &Frame) -> Markup {
    let processes = processes(&frame.status);
    if processes.is_empty() {
        return empty("No skill runs. `nonnaclaw skill list` shows those that are built in.");
    }
    let state = |process: &Process| match (process.status.state, &process.status.error) {
        (ProcessState::Running, None) => badge(Tone::Good, "running"),
        (ProcessState::Running, Some(_)) => badge(Tone::Bad, "failing"),
        (ProcessState::Failed, _) => badge(Tone::Bad, "failed"),
        (state, _) => badge(Tone::Busy, state),
    };
    html! {
        ul .card.rows {
            @for process in &processes {
                li .line {
                    strong { (process.name) }
                    (state(process))
                    @if let Some(tools) = process.tools { span .muted { (tools) " tools" } }
                    a .end href=(format!("/web/skills/{}", process.skill))
                        aria-label=(format!("Log of {}", process.name)) { "Log" }
                }
            }
        }
    }
}

fn config(frame: &Frame) -> Markup {
    let config = &frame.status.config;
    html! {
        div .card {
            p .line {
                @if config.reloads == 0 { "Loaded " } @else { "Reloaded " }
                (frame.time(config.loaded))
                span .end {
                    @if config.error.is_some() {
                        (badge(Tone::Bad, "a change was refused"))
                    } @else {
                        (badge(Tone::Good, "running"))
                    }
                }
            }
            p { code { (config.file.display().to_string()) } }
            p .muted { "Edit that file to change anything. This is nonnaclaw " (frame.status.version) "." }
        }
    }
}

pub async fn show_log(frame: Frame, skill: ApiResult<PathParam<Name>>) -> PageResult<Page> {
    let PathParam(skill) = skill?;
    let latest = Latest {
        limit: Some(LOG_LINES),
    };
    let lines = frame.daemon.skill_log(&skill, &latest).await?;
    let title = format!("Log of {skill}");
    let content = html! {
        h1 { (title) }
        @if lines.is_empty() {
            (empty("This skill has logged nothing."))
        } @else {
            p .muted { "The latest lines, newest first." }
            pre .card { @for line in lines.iter().rev() { (printable(line)) "\n" } }
        }
    };
    Ok(frame.page(Section::Overview, &title, content))
}
