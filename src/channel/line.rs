//! One channel as one snapshot has it: the server, the mapping, and the means to run it.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{
    item::{Fields, Item},
    mapper::{Mapper, Reply, Vars},
    worker::Input,
};
use crate::{
    config::{
        desired::{Channel, Settings},
        types::{Call, Format, Inbound},
    },
    domain::names::ChatId,
    mcp::{Bridge, Json, Snapshot},
    policy::jq::vars,
};

#[derive(Clone)]
pub struct Line {
    pub channel: Arc<Channel>,
    pub bridge: Arc<Bridge>,
    pub settings: Arc<Settings>,
    pub mapper: Arc<Mapper>,
}

/// One reply to a poll, or one notification, mapped.
#[derive(Default)]
pub struct Page {
    /// From old to new, by the server's order.
    pub items: Vec<Item>,
    /// What was wrong with single items.
    pub problems: Vec<String>,
    inputs: Vec<Input>,
}

impl Line {
    pub fn of(snapshot: &Snapshot, skill: &str, mapper: &Arc<Mapper>) -> Option<Self> {
        let (channel, bridge) = (
            snapshot.desired.channels.get(skill)?.clone(),
            snapshot.bridges.get(skill)?.clone(),
        );
        Some(Self {
            channel,
            bridge,
            settings: snapshot.desired.settings.clone(),
            mapper: mapper.clone(),
        })
    }

    pub fn inbound(&self) -> Result<&Inbound> {
        self.channel
            .inbound
            .as_ref()
            .context("the skill has no `inbound`")
    }

    /// Whether a poll can be had at any moment, and shows the chat as it is then.
    pub fn polls_on_demand(&self) -> bool {
        self.inbound()
            .is_ok_and(|inbound| inbound.tool.is_some() && !inbound.long_poll)
    }

    /// The variables `names`: `$vars`, `$chat`, and then `rest`, as JSON.
    pub fn vars(&self, names: &[&str], chat: Option<&ChatId>, rest: &[&str]) -> Vars<'_> {
        let first = [
            Value::from(self.channel.vars.clone()).to_string(),
            Value::from(chat.map(ChatId::id)).to_string(),
        ];
        let values = first
            .into_iter()
            .chain(rest.iter().map(|json| String::from(*json)));
        Vars {
            values: names
                .iter()
                .map(|name| String::from(*name))
                .zip(values)
                .collect(),
            zone: &self.settings.zone,
        }
    }

    pub async fn call(&self, tool: &str, arguments: &str) -> Result<Reply> {
        let reply = Reply::parse(&self.bridge.call(tool, arguments).await?)?;
        reply.check(tool).map(|()| reply)
    }

    /// Makes a call that only has to succeed. `key` is its table in the config.
    pub async fn perform(&self, key: &str, call: &Call, vars: &Vars<'_>) -> Result<()> {
        let arguments = self
            .mapper
            .arguments(&format!("{key}.args"), &call.args, vars)
            .await?;
        let reply = self
            .call(
                &call.tool,
                &arguments.with_context(|| format!("`{key}.args` yields nothing"))?,
            )
            .await?;
        self.mapper
            .confirm(&format!("{key}.ok"), call.ok.as_deref(), vars, &reply)
            .await
    }

    /// `since` is in epoch seconds.
    pub async fn poll_arguments(
        &self,
        chat: Option<&ChatId>,
        cursor: Option<&str>,
        since: i64,
    ) -> Result<String> {
        let vars = self.vars(
            vars::POLL,
            chat,
            &[cursor.unwrap_or("null"), &since.to_string()],
        );
        self.mapper
            .arguments("inbound.args", &self.inbound()?.args, &vars)
            .await?
            .context("`inbound.args` yields nothing")
    }

    pub async fn poll(&self, arguments: &str) -> Result<Json> {
        let tool = self
            .inbound()?
            .tool
            .as_deref()
            .context("the skill has no `inbound.tool`")?;
        Ok(self.bridge.call(tool, arguments).await?)
    }

    /// Maps the result of a poll that was made with `arguments`.
    pub async fn read(
        &self,
        chat: Option<&ChatId>,
        arguments: &str,
        result: &Json,
    ) -> Result<Page> {
        let inbound = self.inbound()?;
        let empty = inbound
            .empty
            .as_deref()
            .map(regex::Regex::new)
            .transpose()?;
        let reply = Reply::parse(result)?;
        // Some servers call it an error that there is nothing.
        if !reply
            .texts()
            .any(|text| empty.as_ref().is_some_and(|empty| empty.is_match(text)))
        {
            reply.check(inbound.tool.as_deref().unwrap_or_default())?;
        }
        let mute = inbound.format == Format::Text
            && empty.as_ref().is_some_and(|empty| !empty.is_match(""))
            && reply.texts().next().is_none();
        anyhow::ensure!(!mute, "the reply has no text, not even `inbound.empty`");
        let page = self
            .map(
                chat,
                arguments,
                reply.inputs(inbound.format, empty.as_ref())?,
            )
            .await?;
        let unread = inbound.format == Format::Text
            && !page.inputs.is_empty()
            && page.items.is_empty()
            && page.problems.is_empty();
        let start = || crate::domain::text::clip(reply.texts().next().unwrap_or_default(), 120);
        anyhow::ensure!(
            !unread,
            "the reply fits neither `inbound.messages` nor `inbound.empty`: {:?}",
            start()
        );
        Ok(page)
    }

    pub async fn read_push(&self, params: &Json) -> Result<Page> {
        self.map(
            None,
            "null",
            vec![Input::Json(String::from_utf8_lossy(&params.0).into())],
        )
        .await
    }

    async fn map(
        &self,
        chat: Option<&ChatId>,
        arguments: &str,
        inputs: Vec<Input>,
    ) -> Result<Page> {
        let inbound = self.inbound()?;
        let vars = self.vars(vars::PAGE, chat, &[arguments]);
        let outputs = self
            .mapper
            .run("inbound.messages", &inbound.messages, &vars, inputs.clone())
            .await?;
        let mut page = Page {
            inputs,
            ..Page::default()
        };
        for output in outputs
            .into_iter()
            .filter(|output| output.as_deref() != Ok("null"))
        {
            let read = |json: String| {
                Item::new(
                    &json,
                    &self.bridge.id,
                    chat,
                    &self.settings.zone,
                    &mut page.problems,
                )
            };
            match output.and_then(read) {
                Ok(item) => page.items.push(item),
                Err(problem) => page.problems.push(problem),
            }
        }
        let hollow = |item: &Item| {
            !item.has_text_field() && item.files().is_empty() && item.cursor().is_none()
        };
        if inbound.detail.is_none() && !page.items.is_empty() && page.items.iter().all(hollow) {
            page.problems
                .push("no message that `inbound.messages` yields has a `text`".into());
        }
        if inbound.newest_first {
            // An item that only moves the cursor keeps its place at the end.
            let (messages, marks): (Vec<_>, Vec<_>) =
                page.items.into_iter().partition(|item| item.chat.is_some());
            page.items = messages.into_iter().rev().chain(marks).collect();
        }
        Ok(page)
    }

    /// The arguments that ask for the page before `page`, if there is one.
    pub async fn older(
        &self,
        chat: Option<&ChatId>,
        arguments: &str,
        page: &Page,
    ) -> Result<Option<String>> {
        let Some(older) = &self.inbound()?.older else {
            return Ok(None);
        };
        let vars = self.vars(vars::PAGE, chat, &[arguments]);
        let Some(change) = self
            .mapper
            .first("inbound.older", older, &vars, page.inputs.clone())
            .await?
        else {
            return Ok(None);
        };
        let merged = merge(arguments, &change).context("`inbound.older` must yield an object")?;
        Ok(Some(merged).filter(|merged| merged != arguments))
    }
}

/// One JSON object over another; objects inside them merge too.
pub fn merge(under: &str, over: &str) -> serde_json::Result<String> {
    let mut fields: Fields = serde_json::from_str(under)?;
    for (key, value) in serde_json::from_str::<Fields>(over)? {
        let merged = fields
            .get(&key)
            .and_then(|old| merge(old.get(), value.get()).ok());
        fields.insert(
            key,
            merged.map_or(Ok(value), serde_json::value::RawValue::from_string)?,
        );
    }
    serde_json::to_string(&fields)
}
