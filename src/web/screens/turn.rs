//! One turn, as a timeline.

use std::collections::HashMap;

use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;

use super::turns;
use crate::{
    api::{
        error::ApiResult,
        routes::extract::{PathParam, QueryParams},
        types::TurnDetail,
    },
    domain::{
        event::{Call, Event, TurnEnd},
        ids::TurnId,
        money::Cost,
        text::printable,
    },
    store::turns::TimedEvent,
    web::{
        document::Page,
        error::PageResult,
        format::{Tone, amount, badge, chat_name, duration, link, outcome_badge},
        frame::{Frame, Section},
        markdown,
    },
};

const STEPS_ON_A_PAGE: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Query {
    from: usize,
}

struct CallResult<'a> {
    time: Timestamp,
    output: &'a str,
    failed: bool,
}

pub async fn show(
    frame: Frame,
    id: ApiResult<PathParam<TurnId>>,
    QueryParams(query): QueryParams<Query>,
) -> PageResult<Page> {
    let PathParam(id) = id?;
    let turn = frame.daemon.turn(&id).await?;
    let mut results = HashMap::new();
    let mut steps = Vec::new();
    for timed in &turn.events {
        if let Event::Result {
            call,
            output,
            failed,
        } = &timed.event
        {
            let result = CallResult {
                time: timed.time,
                output,
                failed: *failed,
            };
            results.insert(*call, result);
        } else {
            steps.push(timed);
        }
    }
    let next = query.from.saturating_add(STEPS_ON_A_PAGE);
    let content = html! {
        div .line.top { h1 { "Turn " (turn.summary.id.as_str()) } (outcome_badge(turn.summary.outcome)) }
        (facts(&frame, &turn))
        h2 { "Timeline" }
        ol .timeline {
            @for message in turn.messages.iter().filter(|_| query.from == 0) {
                li {
                    p .meta { (frame.time(message.time)) }
                    div {
                        p { strong {
                            @if message.sender.is_empty() { (turns::title(&turn.summary)) } @else { bdi { (message.sender) } " wrote" }
                        } }
                        p .foreign dir="auto" { (message.text) }
                    }
                }
            }
            @for timed in steps.iter().skip(query.from).take(STEPS_ON_A_PAGE) {
                li {
                    p .meta { "+" (duration(turn.summary.started, timed.time)) }
                    div { (step(timed, &results)) }
                }
            }
        }
        @if next < steps.len() {
            p { a href=(link(&turns::link_to(&turn.summary), &[("from", &next.to_string())])) { "Later steps" } }
        }
    };
    Ok(frame.page(
        Section::Turns,
        &format!("Turn {}", turn.summary.id),
        content,
    ))
}

fn facts(frame: &Frame, turn: &TurnDetail) -> Markup {
    let turn = &turn.summary;
    html! {
        dl .card.facts {
            div { dt { "Group" } dd { (&*turn.group) } }
            div { dt { "Chat" } dd { (chat_name(&turn.chat)) } }
            div { dt { "Started" } dd { (frame.time(turn.started)) } }
            div { dt { "Took" } dd { (duration(turn.started, turn.ended.unwrap_or(frame.now))) } }
            div { dt { "Model" } dd { (turn.model.as_deref().unwrap_or("none")) } }
            div { dt { "Cost" } dd { (turn.cost.to_string()) } }
            div { dt { "Tokens" } dd { (amount(turn.tokens)) } }
        }
    }
}

fn step(timed: &TimedEvent, results: &HashMap<u32, CallResult>) -> Markup {
    match &timed.event {
        Event::Gate {
            command,
            status,
            output,
        } => {
            let status = status.map_or("none".into(), |status| status.to_string());
            folded(
                &format!("The gate ended with the status {status}"),
                &format!("$ {command}\n{output}"),
            )
        }
        Event::Prompt { text, .. } => folded("What the model was told", text),
        Event::Instructions { text } => folded("Its instructions and memory", text),
        Event::Steer { text, .. } => folded("A correction reached it", text),
        Event::Text { text } => html! {
            p { strong { "The model wrote" } }
            div .markdown dir="auto" { (markdown::render(text)) }
        },
        Event::Call(call) => call_step(call, timed.time, results.get(&call.number)),
        Event::Tokens {
            model,
            tokens,
            cost,
            estimated,
        } => html! {
            p .muted {
                (model) " read " (amount(tokens.input)) " tokens (" (amount(tokens.cached)) " cached) and wrote "
                (amount(tokens.output)) ". Cost: " (Cost::of_call(*cost).to_string())
                @if *estimated { ", estimated" }
            }
        },
        Event::Note { text } => html! { p .muted.foreign { (text) } },
        Event::End(end) => ending(end),
        // It is shown with its call.
        Event::Result { .. } => html! {},
    }
}

fn folded(summary: &str, text: &str) -> Markup {
    html! { details { summary { (summary) } pre { (printable(text)) } } }
}

fn call_step(call: &Call, time: Timestamp, result: Option<&CallResult>) -> Markup {
    html! {
        details .call {
            summary {
                strong { (call.tool) } " "
                @match result {
                    None => (badge(Tone::Plain, "no result")),
                    Some(result) if result.failed => (badge(Tone::Bad, "failed")),
                    Some(_) if call.replayed => (badge(Tone::Plain, "replayed")),
                    Some(result) => (badge(Tone::Good, duration(time, result.time))),
                }
                span .muted.one-line { (call.summary()) }
            }
            p .meta { "Arguments, " @if call.ran_in_sandbox() { "as the sandbox reported them" } @else { "as the host sent them" } }
            pre { (printable(&call.arguments)) }
            @if let Some(result) = result {
                p .meta { "Result, after " (duration(time, result.time)) }
                pre { (printable(result.output)) }
            }
        }
    }
}

fn ending(end: &TurnEnd) -> Markup {
    html! {
        p { strong { "The turn ended: " (end.outcome.to_string()) } }
        @for text in end.reason.iter().chain(&end.consequence).chain(&end.notices) {
            p .foreign { (text) }
        }
        @if let Some(reply) = &end.reply { (folded("The reply that was queued", reply)) }
    }
}
