//! What a group knows: its past, its CLAUDE.md and its playbooks.

use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    api::{routes::extract::QueryParams, types::MemoryOwner},
    domain::names::Name,
    memory::{
        playbooks::PlaybookSummary,
        search::{self, Recalled},
    },
    web::{
        document::Page,
        error::PageResult,
        format::{Tone, badge, chat_name, empty, link},
        frame::{Frame, Section},
        markdown,
    },
};

const RESULTS: u32 = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Query {
    group: String,
    search: String,
    around: Option<u32>,
}

pub async fn show(frame: Frame, QueryParams(query): QueryParams<Query>) -> PageResult<Page> {
    let Some(group) = frame.choose_group(&query.group)? else {
        return Ok(frame.page_without_groups(Section::Memory));
    };
    let daemon = &frame.daemon;
    let mut found = None;
    if !query.search.trim().is_empty() || query.around.is_some() {
        let recall = search::Query {
            query: query.search.clone(),
            around: query.around,
            limit: Some(RESULTS),
            ..search::Query::default()
        };
        found = Some(daemon.recall(&group, &recall).await?);
    }
    let own = daemon
        .memory(&MemoryOwner {
            group: Some(group.clone()),
        })
        .await?;
    let shared = daemon.memory(&MemoryOwner { group: None }).await?;
    let playbooks = daemon.playbooks(&group).await?;
    let content = html! {
        div .line.top { h1 { "Memory" } (frame.group_picker(Section::Memory, &group)) }
        form .filters role="search" {
            input type="hidden" name="group" value=(&*group);
            input type="search" name="search" value=(query.search) aria-label="What to recall"
                placeholder="Search all that was said";
            button .primary { "Recall" }
        }
        @if let Some(found) = &found { (results(&frame, &group, &query, found)) }
        h2 { "What it always knows" }
        (memory_file(&own.text, "Its CLAUDE.md is empty. Tell it to remember something."))
        h2 { "What all groups know" }
        (memory_file(&shared.text, "The shared CLAUDE.md is empty. An admin group can write it."))
        h2 { "Playbooks" }
        (playbook_list(&playbooks))
    };
    Ok(frame.page(Section::Memory, &format!("Memory of {group}"), content))
}

fn results(frame: &Frame, group: &Name, query: &Query, found: &[Recalled]) -> Markup {
    if found.is_empty() {
        return empty("Nothing was found. The search compares words, so try others.");
    }
    let around = |message: &Recalled| {
        let id = message.id.to_string();
        let parameters = [
            ("group", &**group),
            ("search", &query.search),
            ("around", &id),
        ];
        link(Section::Memory.path(), &parameters)
    };
    html! {
        ul #found .card.rows {
            @for message in found {
                li .marked[query.around == Some(message.id)] {
                    p .foreign dir="auto" { (message.text) }
                    p .meta {
                        bdi { @if message.own { (frame.assistant) } @else { (message.name.as_ref().unwrap_or(&message.sender)) } }
                        " · " bdi { (chat_name(&message.chat)) } " · "
                        a href=(around(message)) title="Read the messages around it" { (frame.time(message.time)) }
                    }
                }
            }
        }
    }
}

/// Rendering hides parts of Markdown, such as the targets of links, and the model reads those too.
fn memory_file(text: &str, if_empty: &str) -> Markup {
    if text.trim().is_empty() {
        return empty(if_empty);
    }
    html! {
        div .card {
            div .markdown dir="auto" { (markdown::render(text)) }
            details { summary { "As it is written" } pre { (text) } }
        }
    }
}

fn playbook_list(playbooks: &[PlaybookSummary]) -> Markup {
    if playbooks.is_empty() {
        return empty(
            "It has no playbooks. Ask it to write one, or list some under `playbooks` in the config.",
        );
    }
    html! {
        ul .card.rows {
            @for playbook in playbooks {
                li {
                    div .line {
                        strong .one-line { (playbook.name) }
                        (badge(Tone::Plain, if playbook.own { "its own" } else { "from the config" }))
                    }
                    p .muted.foreign { (playbook.description) }
                }
            }
        }
    }
}
