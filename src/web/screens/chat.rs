//! Talking to a group.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::approvals;
use crate::{
    api::{
        page_types::{Chat, Latest, TurnInProgress},
        routes::extract::QueryParams,
        types::MAX_TERMINAL_FILE_BYTES,
    },
    domain::names::Name,
    store::page_chat::ChatEntry,
    web::{
        actions::{Button, MESSAGE},
        document::Page,
        error::PageResult,
        format::{Tone, badge, empty, link},
        frame::{Frame, Section},
        markdown,
        streams::{FILE, file_name, photo_type},
    },
};

const ENTRIES_AT_FIRST: u32 = 40;
const MAX_ENTRIES: u32 = 2560;

/// The link to earlier messages shows this many times as many entries.
const GROWTH_FACTOR: u32 = 4;

const MAX_CALLS: usize = 12;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Query {
    group: String,
    entries: u32,
}

pub async fn show(mut frame: Frame, QueryParams(query): QueryParams<Query>) -> PageResult<Page> {
    let Some(group) = frame.choose_group(&query.group)? else {
        return Ok(frame.page_without_groups(Section::Chat));
    };
    frame.chat = Some(group.clone());
    let count = query.entries.clamp(ENTRIES_AT_FIRST, MAX_ENTRIES);
    let chat = frame
        .daemon
        .chat(&group, &Latest { limit: Some(count) })
        .await?;
    let has_earlier = chat.entries.len() == count as usize && count < MAX_ENTRIES;
    let more = (GROWTH_FACTOR * count).to_string();
    let earlier = link(
        Section::Chat.path(),
        &[("group", &group), ("entries", &more)],
    );
    let content = html! {
        div .line.top { h1 { "Chat" } (frame.group_picker(Section::Chat, &group)) }
        div #talk tabindex="0" role="region" aria-label=(format!("The talk with {group}")) {
            div {
                p .earlier { @if has_earlier { a href=(earlier) { "Show earlier messages" } } }
                div #entries role="log" {
                    @for entry in &chat.entries { (message(&frame, &group, entry)) }
                }
                @if chat.entries.is_empty() {
                    (empty(&format!(
                        "Say something to {}. It has the memory and the tools of the group {group}, and answers only here.",
                        frame.assistant
                    )))
                }
                (progress(&frame, &chat))
            }
        }
        (composer(&group, chat.turn.is_some() || has_waiting_message(&chat)))
    };
    Ok(frame.page(Section::Chat, &format!("Chat with {group}"), content))
}

fn has_waiting_message(chat: &Chat) -> bool {
    chat.entries.iter().any(|entry| entry.waiting)
}

fn message(frame: &Frame, group: &Name, entry: &ChatEntry) -> Markup {
    let id = format!("entry-{}", entry.id);
    html! {
        div .message.own[entry.own] id=(id) {
            div .bubble dir="auto" {
                @for path in &entry.files { (file(group, path)) }
                @if entry.own {
                    div .markdown { (markdown::render(&entry.text)) }
                } @else if !entry.text.is_empty() {
                    p .foreign { (entry.text) }
                }
            }
            p .meta { @if entry.own { (frame.assistant) } @else { "You" } " · " (frame.time(entry.time)) }
            @if let Some(error) = &entry.error {
                p .meta.bad {
                    @if entry.waiting { "It waits: " } @else { "Not answered: " }
                    (error) " " a href=(Section::Queue.path()) { "See the queue" }
                }
            }
        }
    }
}

fn file(group: &Name, path: &str) -> Markup {
    let url = link(&FILE.replace("{group}", group), &[("path", path)]);
    let name = file_name(path);
    html! {
        a .file href=(url) download {
            @if photo_type(path).is_some() { img src=(url) alt=(name) loading="lazy"; } @else { (name) }
        }
    }
}

fn progress(frame: &Frame, chat: &Chat) -> Markup {
    let mut requests = frame.status.approvals.iter();
    let request = requests.find(|request| Some(&request.group) == frame.chat.as_ref());
    html! {
        div #progress .message.own {
            @if let Some(turn) = &chat.turn {
                (calls(turn))
                @if !turn.draft.is_empty() {
                    div .bubble.markdown dir="auto" { (markdown::render(&turn.draft)) }
                }
                @if let Some(request) = request { (approvals::card(request)) }
                p .meta {
                    a href=(format!("/web/turns/{}", turn.id)) { "Working on it" }
                    @if request.is_some() {
                        ". Answer with the buttons. A message, even a yes, withdraws the call."
                    } @else {
                        ". What you write now corrects it."
                    }
                }
            } @else if has_waiting_message(chat) {
                p .meta { "Waiting for its turn." }
            }
        }
    }
}

fn calls(turn: &TurnInProgress) -> Markup {
    let latest = &turn.calls[turn.calls.len().saturating_sub(MAX_CALLS)..];
    html! {
        ul .calls {
            @for call in latest {
                li .line {
                    @match call.failed {
                        None => (badge(Tone::Busy, "running")),
                        Some(false) => (badge(Tone::Good, "done")),
                        Some(true) => (badge(Tone::Bad, "failed")),
                    }
                    span .one-line { strong { (call.tool) } " " span .muted { (call.summary) } }
                }
            }
        }
    }
}

fn composer(group: &Name, is_busy: bool) -> Markup {
    let path = MESSAGE.replace("{group}", group);
    let stop = Button {
        label: "Stop",
        ..Button::default()
    };
    html! {
        form #composer action=(path) method="post" data-max-bytes=(MAX_TERMINAL_FILE_BYTES) {
            p #attached .muted data-keep {}
            textarea #text rows="1" aria-label="Your message" placeholder="Message" data-keep {}
            label .button.quiet data-keep { "Attach" input #files type="file" multiple; }
            span #stop { @if is_busy { (stop.posting(&path, &json!({"text": "/stop"}))) } }
            button #send .primary data-keep { "Send" }
        }
    }
}
