//! What waits or was set aside.

use maud::{Markup, html};
use serde_json::json;

use crate::{
    domain::{names::describe_task, text::clip},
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
    let (retry_label, tone) = match item.state {
        ItemState::SetAside => ("Retry", Tone::Bad),
        ItemState::Waiting => ("Try now", Tone::Busy),
    };
    let retry = Button {
        label: retry_label,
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
    // A group with no chats keeps what it says for its owner, so no try would send it.
    let is_kept =
        item.chat.is_terminal() && !item.chat.is_page() && matches!(item.id, ItemId::Reply(_));
    let group = item.chat.id().split('/').next().unwrap_or_default();
    let chat = chat_name(&item.chat);
    let title = match (item.id, &item.schedule) {
        _ if is_kept => format!("A reply of {group}, which waits to be read"),
        (_, Some(task)) => format!("From {}, for {chat}", describe_task(task)),
        (ItemId::Message(_), _) => format!("A message in {chat}"),
        (ItemId::Reply(_), _) => format!("A reply to {chat}"),
        (ItemId::VoiceNote(_), _) => format!("A voice note in {chat}"),
    };
    let selection = json!({"ids": [item.id]});
    html! {
        section .card id=(format!("item-{}", item.id)) {
            div .line {
                h2 { (title) }
                span .end { (badge(tone, item.state)) }
            }
            p .meta { (item.id.to_string()) @if let Some(time) = item.time { " · " (frame.time(time)) } }
            blockquote .foreign dir="auto" { (clip(&item.text, MAX_TEXT_BYTES)) }
            @if let Some(cause) = &item.cause { p .foreign { strong { "Cause: " } (cause) } }
            div .actions {
                @if is_kept {
                    a .button href=(Section::Chat.of_group(group)) { "Answer in the chat" }
                } @else {
                    (retry.posting(RETRY, &selection))
                }
                (drop.posting(DROP, &selection))
            }
        }
    }
}
