//! What waits or was set aside.

use maud::{Markup, html};
use serde_json::json;

use crate::{
    domain::text::clip,
    store::queue::{Item, ItemId, ItemState},
    web::{
        actions::{Button, DROP, RETRY},
        document::Page,
        error::PageResult,
        format::{Tone, badge, chat_name, empty},
        frame::{Frame, Section},
    },
};

const MAX_ITEMS: usize = 200;
const MAX_TEXT_BYTES: usize = 600;

pub async fn show(frame: Frame) -> PageResult<Page> {
    let mut items = frame.daemon.queue().await?;
    items.sort_by_key(|item| item.state != ItemState::SetAside);
    let content = html! {
        h1 { "Queue" }
        @if items.is_empty() {
            (empty("Nothing waits, and nothing was set aside. A message or a reply that is held up appears here."))
        }
        @for item in items.iter().take(MAX_ITEMS) { (card(&frame, item)) }
        @if items.len() > MAX_ITEMS {
            (empty(&format!("There are {} more. `nonnaclaw queue` lists all.", items.len() - MAX_ITEMS)))
        }
    };
    Ok(frame.page(Section::Queue, "Queue", content))
}

fn card(frame: &Frame, item: &Item) -> Markup {
    let (what, tone) = match item.state {
        ItemState::SetAside => ("Retry", Tone::Bad),
        ItemState::Waiting => ("Try now", Tone::Busy),
    };
    let retry = Button {
        label: what,
        class: "primary",
        done: "It is tried again.",
        question: None,
    };
    let drop = Button {
        label: "Drop",
        class: "",
        done: "Dropped.",
        question: Some("Drop this for good?"),
    };
    let kind = match item.id {
        ItemId::Message(_) => "A message in ",
        ItemId::Reply(_) => "A reply to ",
        ItemId::VoiceNote(_) => "A voice note in ",
    };
    let selection = json!({"ids": [item.id]});
    html! {
        section .card id=(format!("item-{}", item.id)) {
            div .line {
                h2 .one-line { (kind) bdi { (chat_name(&item.chat)) } }
                span .end { (badge(tone, item.state)) }
            }
            p .meta { (item.id.to_string()) @if let Some(time) = item.time { " · " (frame.time(time)) } }
            blockquote .foreign dir="auto" { (clip(&item.text, MAX_TEXT_BYTES)) }
            @if let Some(cause) = &item.cause { p .foreign { strong { "Cause: " } (cause) } }
            div .actions { (retry.posting(RETRY, &selection)) (drop.posting(DROP, &selection)) }
        }
    }
}
