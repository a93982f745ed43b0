//! `recall`.

use anyhow::{Error, Result};
use jiff::tz::TimeZone;

use super::{context::CallContext, definitions::RecallQuery};
use crate::{
    domain::{
        names::{ChatId, TERMINAL},
        text::{escape, one_line},
    },
    memory::search::{Query, Recalled, search},
    policy::calendar::PastTime,
};

const NOTHING_FOUND: &str =
    "Nothing was found. Try other words or another language, or only `since` and `until`.";

pub async fn recall(context: &CallContext<'_>, arguments: RecallQuery) -> Result<String> {
    let zone = context.desired.settings.zone.clone();
    let query = read_query(context, arguments)?;
    let group = context.group.name.clone();
    let searched = context.store.run_unsynced(move |db| {
        let found = search(db, &group, &query, &zone)?;
        Ok(Vec::from_iter(found.iter().map(|it| element(it, &zone))))
    });
    let elements = searched.await?;
    if elements.is_empty() {
        return Ok(NOTHING_FOUND.into());
    }
    Ok(elements.join("\n"))
}

/// Some models fill in every argument, with an empty text or a zero for those that they do not mean.
fn read_query(context: &CallContext<'_>, arguments: RecallQuery) -> Result<Query> {
    let zone = &context.desired.settings.zone;
    let now = context.store.clock().now();
    let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
    let since = given(arguments.since).map(|text| text.parse::<PastTime>()?.start(now, zone));
    let until = given(arguments.until).map(|text| text.parse::<PastTime>()?.end(now, zone));
    let chat = given(arguments.chat).map(|chat| match chat.as_str() {
        TERMINAL => Ok(ChatId::new(TERMINAL, &context.group.name)),
        _ => chat.parse(),
    });
    Ok(Query {
        query: arguments.query.unwrap_or_default(),
        since: since.transpose().map_err(Error::msg)?,
        until: until.transpose().map_err(Error::msg)?,
        chat: chat.transpose()?,
        around: arguments.around.filter(|id| *id > 0),
        limit: arguments.limit.filter(|limit| *limit > 0),
    })
}

/// It has the form of a message in a prompt, and is escaped like one.
fn element(message: &Recalled, zone: &TimeZone) -> String {
    let time = zone.to_datetime(message.time).strftime("%a %Y-%m-%d %H:%M");
    let chat = &message.chat;
    let attributes = [
        (
            "chat",
            Some(if chat.is_terminal() { TERMINAL } else { chat }),
        ),
        ("sender", (!message.own).then_some(&*message.sender)),
        ("name", message.name.as_deref()),
        ("file", message.file.as_deref()),
        ("context", message.overheard.then_some("true")),
    ];
    let tag = if message.own { "said" } else { "message" };
    let mut element = format!(r#"<{tag} id="{}" time="{time}""#, message.id);
    for (name, value) in attributes {
        element.extend(value.map(|value| format!(r#" {name}="{}""#, escape(&one_line(value)))));
    }
    format!("{element}>{}</{tag}>", escape(&message.text))
}
