//! The list of turns, with its filters.

use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    api::routes::extract::QueryParams,
    domain::{
        event::TurnOutcome,
        names::{describe_task, hook_of_task},
    },
    store::turns::{TurnFilter, TurnSummary},
    web::{
        document::Page,
        error::PageResult,
        format::{chat_name, duration, empty, link, outcome_badge},
        frame::{Frame, Section},
    },
};

const TURNS_ON_A_PAGE: usize = 50;

const OUTCOMES: [TurnOutcome; 6] = [
    TurnOutcome::Running,
    TurnOutcome::Answered,
    TurnOutcome::Passed,
    TurnOutcome::Stopped,
    TurnOutcome::Failed,
    TurnOutcome::Interrupted,
];

/// A form sends an empty text for a filter that is not set.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Query {
    search: String,
    group: String,
    outcome: String,
    before: String,
}

pub async fn show(frame: Frame, QueryParams(query): QueryParams<Query>) -> PageResult<Page> {
    let filter = TurnFilter {
        group: query.group.parse().ok(),
        outcome: query.outcome.parse().ok(),
        before: query.before.parse().ok(),
        search: Some(query.search.clone()).filter(|text| !text.trim().is_empty()),
        since: None,
        limit: Some(TURNS_ON_A_PAGE as u32),
    };
    let turns = frame.daemon.turns(&filter).await?;
    let is_filtered = filter.group.is_some() || filter.outcome.is_some() || filter.search.is_some();
    let if_empty = if is_filtered {
        "No turn fits that. Try fewer words, or another filter."
    } else {
        "There are no turns to show. Each answer and each scheduled run makes one."
    };
    let older = turns.get(TURNS_ON_A_PAGE - 1).map(|last| {
        let parameters = [
            ("search", &*query.search),
            ("group", &query.group),
            ("outcome", &query.outcome),
            ("before", last.id.as_str()),
        ];
        link(Section::Turns.path(), &parameters)
    });
    let content = html! {
        h1 { "Turns" }
        (filters(&frame, &query))
        (list(&frame, &turns, if_empty))
        @if let Some(older) = older { p { a href=(older) { "Older turns" } } }
    };
    Ok(frame.page(Section::Turns, "Turns", content))
}

fn filters(frame: &Frame, query: &Query) -> Markup {
    html! {
        form .filters role="search" data-keep {
            input type="search" name="search" value=(query.search) aria-label="Words to search for"
                placeholder="Search messages and replies";
            select name="group" aria-label="Group" {
                option value="" { "All groups" }
                @for name in frame.status.groups.keys() {
                    option selected[**name == *query.group] { (&**name) }
                }
            }
            select name="outcome" aria-label="Outcome" {
                option value="" { "All outcomes" }
                @for outcome in OUTCOMES.map(<&str>::from) {
                    option selected[outcome == query.outcome] { (outcome) }
                }
            }
            button .primary { "Search" }
        }
    }
}

pub fn link_to(turn: &TurnSummary) -> String {
    format!("{}/{}", Section::Turns.path(), turn.id)
}

pub fn title(turn: &TurnSummary) -> String {
    let message = turn
        .message
        .as_deref()
        .filter(|text| !text.trim().is_empty());
    match (&turn.schedule, message) {
        (Some(task), Some(text)) if hook_of_task(task).is_some() => {
            format!("For {}: {text}", describe_task(task))
        }
        (Some(task), _) => format!("For {}", describe_task(task)),
        (None, Some(text)) => text.into(),
        (None, None) => format!("Turn {}", turn.id),
    }
}

pub fn list(frame: &Frame, turns: &[TurnSummary], if_empty: &str) -> Markup {
    if turns.is_empty() {
        return empty(if_empty);
    }
    html! {
        ul .card.rows {
            @for turn in turns {
                li id=(format!("turn-{}", turn.id)) {
                    div .line {
                        a .one-line dir="auto" href=(link_to(turn)) { (title(turn)) }
                        span .end { (outcome_badge(turn.outcome)) }
                    }
                    p .meta {
                        (frame.time(turn.started)) " · " (&*turn.group) " · " bdi { (chat_name(&turn.chat)) }
                        @if let Some(ended) = turn.ended {
                            " · " (duration(turn.started, ended))
                            @if turn.cost.exact().is_some() { " · " (turn.cost.to_string()) }
                        }
                    }
                }
            }
        }
    }
}
