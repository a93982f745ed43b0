//! What each group may do, and why; and the chats that no group has.

use maud::{Markup, html};
use serde::Deserialize;

use super::graph;
use crate::{
    api::routes::extract::QueryParams,
    config::explanation::Row,
    domain::{ids::digest, names::Name, text::toml_string},
    store::chats::ChatSummary,
    web::{
        document::Page,
        error::PageResult,
        format::{empty, with_code},
        frame::{Frame, Section},
    },
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Query {
    group: String,
}

pub async fn show(frame: Frame, QueryParams(query): QueryParams<Query>) -> PageResult<Page> {
    let Some(group) = frame.choose_group(&query.group)? else {
        return Ok(frame.page_without_groups(Section::Access));
    };
    let edges = frame.daemon.graph().await?;
    let explanation = frame.daemon.access(&group).await?;
    let undeclared = &frame.status.undeclared_chats;
    let content = html! {
        div .line.top { h1 { "Access" } (frame.group_picker(Section::Access, &group)) }
        (graph::draw(&edges, &group))
        h2 { "The group " (&*group) }
        (grants(&explanation.access))
        @for reach in &explanation.skills {
            h2 { "The skill " (&*reach.skill) }
            (grants(&reach.access))
        }
        h2 { "Chats that no group has" }
        @if undeclared.is_empty() {
            (empty("There are none. A chat appears here when a skill reports a message from it."))
        }
        @for chat in undeclared { (undeclared_chat(&frame, chat)) }
    };
    Ok(frame.page(Section::Access, &format!("Access of {group}"), content))
}

fn grants(rows: &[Row]) -> Markup {
    html! {
        ul .card.rows {
            @for row in rows {
                li { p .foreign { (row.access) } p .meta { (row.origins.join(", ")) } }
            }
        }
    }
}

fn undeclared_chat(frame: &Frame, chat: &ChatSummary) -> Markup {
    let lines = lines_to_paste(frame, chat);
    html! {
        section .card {
            h3 .one-line { bdi { (chat.name.as_deref().unwrap_or(&chat.chat)) } }
            @if let Some(time) = chat.last_message { p .meta { "Last message: " (frame.time(time)) } }
            p { (with_code("To have it answered, paste this into the config, or add its id to a group's `chats`.")) }
            pre { (lines) }
            div .actions { button type="button" data-copy=(lines) { "Copy" } }
        }
    }
}

/// A stranger chose the chat's name and its id, so neither is taken as it is.
fn lines_to_paste(frame: &Frame, chat: &ChatSummary) -> String {
    let name = chat.name.as_deref().unwrap_or_default().to_lowercase();
    let words = name.split(|character: char| !character.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let name = words.join("-").parse::<Name>().ok();
    let name = name.filter(|name| !frame.status.groups.contains_key(name));
    let name = name.map_or_else(
        || format!("chat-{}", &digest(&*chat.chat)[..4]),
        |name| name.to_string(),
    );
    format!("[groups.{name}]\nchats = [{}]", toml_string(&chat.chat))
}
