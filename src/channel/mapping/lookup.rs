//! Calls whose results add to a message: `inbound.detail` and `inbound.download`.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::time::sleep;

use super::{
    client::ChannelClient,
    item::Item,
    jq::{JqFilter, Vars},
    json::merge,
    tool_result::ToolResult,
};
use crate::{config::types::Lookup, domain::names::ChatId, policy::jq::vars};

/// The pauses between the three tries of a lookup.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(2)];

struct Found {
    result: ToolResult,
    /// What the lookup's `map` made of the result.
    mapped: Option<String>,
}

/// Merges what `inbound.detail` finds into the item.
pub async fn add_detail(client: &ChannelClient, chat: &ChatId, item: &mut Item) -> Result<()> {
    let Some(lookup) = &client.inbound()?.detail else {
        return Ok(());
    };
    let message = item.json();
    let vars = client.vars(vars::MESSAGE, Some(chat), &[&message]);
    let Some(found) = look_up(client, "inbound.detail", lookup, &vars).await? else {
        return Ok(());
    };
    let detail = found
        .mapped
        .context("`inbound.detail.map` yields nothing")?;
    item.fields = serde_json::from_str(&merge(&message, &detail)?)?;
    Ok(())
}

/// Returns one of an item's files, merged with what `inbound.download` finds for it.
pub async fn download(
    client: &ChannelClient,
    chat: &ChatId,
    item: &Item,
    file: &Value,
) -> Result<Value> {
    let lookup = client.inbound()?.download.as_ref();
    let lookup =
        lookup.context("it has no `path` or `data`, and there is no `inbound.download`")?;
    let file = file.to_string();
    let vars = client.vars(vars::DOWNLOAD, Some(chat), &[&item.json(), &file]);
    let Found { result, mapped } = look_up(client, "inbound.download", lookup, &vars)
        .await?
        .context("`inbound.download.args` yields nothing")?;
    let downloaded = mapped
        .or_else(|| result.embedded_file())
        .context("the download returned no file")?;
    Ok(serde_json::from_str(&merge(&file, &downloaded)?)?)
}

/// `None` if the lookup's `args` asks for no call. `table` is the lookup's table in the config.
async fn look_up(
    client: &ChannelClient,
    table: &str,
    lookup: &Lookup,
    vars: &Vars<'_>,
) -> Result<Option<Found>> {
    let args = JqFilter {
        key: &format!("{table}.args"),
        code: &lookup.args,
    };
    let Some(arguments) = client.jq.arguments(args, vars).await? else {
        return Ok(None);
    };
    let mut pauses = RETRY_PAUSES.into_iter();
    loop {
        let error = match try_once(client, table, lookup, &arguments, vars).await {
            Ok(found) => return Ok(Some(found)),
            Err(error) => error,
        };
        match pauses.next() {
            Some(pause) => sleep(pause).await,
            None => return Err(error),
        }
    }
}

async fn try_once(
    client: &ChannelClient,
    table: &str,
    lookup: &Lookup,
    arguments: &str,
    vars: &Vars<'_>,
) -> Result<Found> {
    let result = client.call(&lookup.tool, arguments).await?;
    let mut mapped = None;
    if let Some(code) = &lookup.map {
        let key = &format!("{table}.map");
        let filter = JqFilter { key, code };
        let inputs = result.filter_inputs(lookup.format, None)?;
        mapped = client.jq.first_output(filter, vars, inputs).await?;
    }
    Ok(Found { result, mapped })
}
