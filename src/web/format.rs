//! Small parts that several screens show.

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

use crate::domain::{event::TurnOutcome, names::ChatId};

/// How well something is going, as a class of the style sheet.
#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Busy,
    Bad,
    Plain,
}

pub fn badge(tone: Tone, text: impl ToString) -> Markup {
    let class = match tone {
        Tone::Good => "badge good",
        Tone::Busy => "badge busy",
        Tone::Bad => "badge bad",
        Tone::Plain => "badge",
    };
    html! { span class=(class) { (text.to_string()) } }
}

pub fn outcome_badge(outcome: TurnOutcome) -> Markup {
    let tone = match outcome {
        TurnOutcome::Answered => Tone::Good,
        TurnOutcome::Running => Tone::Busy,
        TurnOutcome::Failed | TurnOutcome::Interrupted => Tone::Bad,
        TurnOutcome::Passed | TurnOutcome::Stopped => Tone::Plain,
    };
    badge(tone, outcome)
}

pub fn empty(line: &str) -> Markup {
    html! { p .empty { (with_code(line)) } }
}

/// One of our own sentences, in which backticks enclose commands and keys.
pub fn with_code(sentence: &str) -> Markup {
    html! {
        @for (index, part) in sentence.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub fn chat_name(chat: &ChatId) -> &str {
    if chat.is_page() {
        "this page"
    } else if chat.is_terminal() {
        "the terminal"
    } else {
        chat
    }
}

pub fn duration(from: Timestamp, to: Timestamp) -> String {
    let duration = to.duration_since(from);
    if duration < SignedDuration::from_secs(1) {
        format!("{} ms", duration.as_millis().max(0))
    } else if duration < SignedDuration::from_mins(2) {
        format!("{:.1} s", duration.as_secs_f64())
    } else {
        format!("{} min", duration.as_mins())
    }
}

/// As in 950, 12.3k or 4.1M.
pub fn amount(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// `path` with a query of those parameters that have a value.
pub fn link(path: &str, parameters: &[(&str, &str)]) -> String {
    let given: Vec<_> = parameters
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .collect();
    match serde_urlencoded::to_string(given) {
        Ok(query) if !query.is_empty() => format!("{path}?{query}"),
        _ => path.into(),
    }
}
