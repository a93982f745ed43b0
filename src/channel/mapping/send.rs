//! Sends one text or one file through a mapping's `outbound`.

use std::path::Path;

use anyhow::{Context, Result};
use regex::Regex;
use serde_json::Value;

use super::{client::ChannelClient, upload::send_uploaded};
use crate::{
    config::types::{Call, Outbound},
    domain::names::ChatId,
    policy::jq::vars,
};

pub struct Content<'a> {
    /// With a file, this is its caption.
    pub text: &'a str,
    /// JSON for `$reply`.
    pub reply: Option<&'a str>,
    pub file: Option<&'a Path>,
}

pub fn outbound(client: &ChannelClient) -> Result<&Outbound> {
    let outbound = client.channel.outbound.as_ref();
    outbound.context("the skill has no `outbound`")
}

/// Makes one try.
pub async fn send(client: &ChannelClient, chat: &ChatId, content: Content<'_>) -> Result<()> {
    let outbound = outbound(client)?;
    let text = to_json(Some(content.text));
    let reply = content.reply.unwrap_or("null");

    let Some(file) = content.file else {
        let call = call_for_chat(outbound, chat)?;
        let vars = client.vars(vars::SEND, Some(chat), &[&text, reply]);
        return client.perform("outbound", &call, &vars).await;
    };
    let call = outbound.file.as_ref();
    let call = call.context("the skill has no `outbound.file`")?;
    let path = to_json(file.to_str());
    let name = to_json(file.file_name().and_then(|name| name.to_str()));
    let mime = mime_guess::from_path(file).first_or_octet_stream();
    let mime = to_json(Some(mime.as_ref()));
    let values = [&text, reply, &path, &name, &mime];
    if send_uploaded(client, chat, file, &values).await? {
        return Ok(());
    }
    let vars = client.vars(vars::SEND_FILE, Some(chat), &values);
    client.perform("outbound.file", call, &vars).await
}

fn to_json(text: Option<&str>) -> String {
    Value::from(text).to_string()
}

/// The call of the first route that matches the chat, or else that of `outbound` itself.
fn call_for_chat(outbound: &Outbound, chat: &ChatId) -> Result<Call> {
    for route in outbound.routes.values() {
        if Regex::new(&route.chat)?.is_match(chat.id()) {
            return Ok(Call {
                tool: route.tool.clone(),
                args: route.args.clone(),
                ok: route.ok.clone().or(outbound.ok.clone()),
            });
        }
    }
    Ok(Call {
        tool: outbound.tool.clone(),
        args: outbound.args.clone(),
        ok: outbound.ok.clone(),
    })
}
