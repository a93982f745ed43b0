//! Maps the result of a poll, or a pushed notification, to items.

use anyhow::{Context, Result, bail};
use regex::Regex;

use super::{
    client::ChannelClient,
    item::{Item, ItemOrigin},
    jq::JqFilter,
    json::{Fields, merge},
    tool_result::ToolResult,
};
use crate::{
    channel::worker::{Input, MAX_QUOTED_REPLY},
    config::types::Format,
    domain::{names::ChatId, text::clip},
    mcp::RawJson,
    policy::jq::vars,
};

/// What `inbound.messages` made of one result or one notification.
#[derive(Default)]
pub struct Page {
    /// From old to new, by the server's order.
    pub items: Vec<Item>,
    /// What was wrong with single items.
    pub problems: Vec<String>,
    /// What the filter ran on. `inbound.older` runs on the same.
    inputs: Vec<Input>,
}

impl Page {
    /// A copy that is only good for [`PageReader::older_arguments`].
    pub fn without_items(&self) -> Self {
        Self {
            inputs: self.inputs.clone(),
            ..Self::default()
        }
    }

    /// Whether the server gave the same reply for both.
    pub fn repeats(&self, other: &Self) -> bool {
        self.inputs == other.inputs
    }
}

/// Reads the pages of one feed.
#[derive(Clone, Copy)]
pub struct PageReader<'a> {
    pub client: &'a ChannelClient,
    /// The chat that is polled, unless one feed serves all chats.
    pub chat: Option<&'a ChatId>,
}

impl PageReader<'_> {
    /// Maps the result of a poll that was made with `arguments`.
    pub async fn read_result(&self, arguments: &str, result: &RawJson) -> Result<Page> {
        let inbound = self.client.inbound()?;
        let empty = inbound.empty.as_deref().map(Regex::new).transpose()?;
        let empty = empty.as_ref();
        let result = ToolResult::parse(result)?;

        // Some servers report it as an error that there are no messages.
        let says_empty = empty.is_some_and(|empty| result.texts().any(|text| empty.is_match(text)));
        if !says_empty {
            result.ensure_success(inbound.tool.as_deref().unwrap_or_default())?;
        }

        // Prose cannot fail to parse, so a failure shows only as a reply that nothing matches.
        let is_prose = inbound.format == Format::Text;
        let text = result.first_text();
        if is_prose && text.is_none() && empty.is_some_and(|empty| !empty.is_match("")) {
            bail!("the reply has no text, not even `inbound.empty`");
        }
        let inputs = result.filter_inputs(inbound.format, empty)?;
        let page = self.map(arguments, inputs).await?;
        let yields_nothing = page.items.is_empty() && page.problems.is_empty();
        if is_prose && !page.inputs.is_empty() && yields_nothing {
            let quoted = clip(text.unwrap_or_default(), MAX_QUOTED_REPLY);
            bail!("the reply fits neither `inbound.messages` nor `inbound.empty`: {quoted:?}");
        }
        Ok(page)
    }

    /// Maps the params of a pushed notification. They name their own chats.
    pub async fn read_push(client: &ChannelClient, params: &RawJson) -> Result<Page> {
        let input = Input::Json(String::from_utf8_lossy(&params.0).into());
        let reader = PageReader { client, chat: None };
        reader.map("null", vec![input]).await
    }

    /// The arguments that ask for the page before `page`, if there is one. `arguments` are those
    /// that asked for `page`.
    pub async fn older_arguments(&self, arguments: &str, page: &Page) -> Result<Option<String>> {
        let client = self.client;
        let Some(code) = &client.inbound()?.older else {
            return Ok(None);
        };
        let key = "inbound.older";
        let vars = client.vars(vars::PAGE, self.chat, &[arguments]);
        let inputs = page.inputs.clone();
        let output = client
            .jq
            .first_output(JqFilter { key, code }, &vars, inputs);
        let Some(changes) = output.await? else {
            return Ok(None);
        };
        let older = merge(arguments, &changes).context("`inbound.older` must yield an object")?;
        // A filter that reads an id from an empty page yields null, which asks for the newest page.
        let changes: Fields = serde_json::from_str(&changes)?;
        let names_a_page = changes.values().any(|value| value.get() != "null");
        Ok((names_a_page && older != arguments).then_some(older))
    }

    async fn map(&self, arguments: &str, inputs: Vec<Input>) -> Result<Page> {
        let client = self.client;
        let inbound = client.inbound()?;
        let filter = JqFilter {
            key: "inbound.messages",
            code: &inbound.messages,
        };
        let vars = client.vars(vars::PAGE, self.chat, &[arguments]);
        let outputs = client.jq.run(filter, &vars, inputs.clone()).await?;

        let origin = ItemOrigin {
            skill: &client.skill,
            polled_chat: self.chat,
            zone: &client.settings.zone,
        };
        let mut items = Vec::new();
        let mut problems = Vec::new();
        for output in outputs {
            match output {
                Ok(json) if json == "null" => {}
                Ok(json) => items.extend(Item::parse(&json, &origin, &mut problems)),
                Err(problem) => problems.push(problem),
            }
        }
        if inbound.detail.is_none() && !items.is_empty() && items.iter().all(has_no_content) {
            problems.push("no message that `inbound.messages` yields has a `text`".into());
        }
        if inbound.newest_first {
            items = reverse_messages(items);
        }
        Ok(Page {
            items,
            problems,
            inputs,
        })
    }
}

fn has_no_content(item: &Item) -> bool {
    !item.has_text_field() && item.files().is_empty() && item.cursor().is_none()
}

/// Reverses the messages. Items that only move the cursor go to the end, in their own order.
fn reverse_messages(items: Vec<Item>) -> Vec<Item> {
    let (messages, cursors): (Vec<_>, Vec<_>) = items.into_iter().partition(Item::is_message);
    messages.into_iter().rev().chain(cursors).collect()
}
