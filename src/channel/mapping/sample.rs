//! The calls that a mapping would make, to compare with a server's tools. Nothing is called.

use anyhow::Result;
use jiff::Timestamp;

use super::{client::ChannelClient, jq::JqFilter};
use crate::{config::types::Upload, domain::names::ChatId, policy::jq::vars};

/// Made-up JSON for `$text`, `$reply`, `$path`, `$name` and `$mime`.
const SAMPLE_SEND_VALUES: [&str; 5] = [
    r#""text""#,
    "null",
    r#""/a.txt""#,
    r#""a.txt""#,
    r#""text/plain""#,
];

pub struct SampleCall {
    /// Its table in the config, under the skill's.
    pub table: String,
    pub tool: String,
    /// Arguments like those that the tool would get. Absent if they depend on a real message.
    pub arguments: Option<Result<String>>,
    /// Replies are sent all the same if the server lacks its tool.
    pub is_optional: bool,
}

impl SampleCall {
    fn new(table: &str, tool: &str, arguments: Option<Result<String>>) -> Self {
        Self {
            table: table.into(),
            tool: tool.into(),
            arguments,
            is_optional: false,
        }
    }

    fn optional(table: &str, tool: &str) -> Self {
        Self {
            is_optional: true,
            ..Self::new(table, tool, None)
        }
    }
}

/// One call for each tool that the mapping names.
pub async fn sample_calls(client: &ChannelClient, now: Timestamp) -> Vec<SampleCall> {
    let channel = &client.channel;
    let chat = match channel.chats.keys().min() {
        Some(chat) => chat.clone(),
        None => ChatId::new(&client.skill, "1"),
    };
    let mut calls = Vec::new();
    if let Some(inbound) = &channel.inbound {
        if let Some(tool) = &inbound.tool {
            let arguments = client.poll_arguments(Some(&chat), None, now).await;
            calls.push(SampleCall::new("inbound", tool, Some(arguments)));
        }
        if let Some(detail) = &inbound.detail {
            calls.push(SampleCall::new("inbound.detail", &detail.tool, None));
        }
        if let Some(download) = &inbound.download {
            calls.push(SampleCall::new("inbound.download", &download.tool, None));
        }
        if let Some(ack) = &inbound.ack {
            calls.push(SampleCall::new("inbound.ack", &ack.tool, None));
        }
    }
    if let Some(outbound) = &channel.outbound {
        let arguments = send_arguments(client, &chat, &outbound.args).await;
        calls.push(SampleCall::new("outbound", &outbound.tool, arguments));
        for (name, route) in &outbound.routes {
            let table = format!("outbound.routes.{name}");
            let arguments = send_arguments(client, &chat, &route.args).await;
            calls.push(SampleCall::new(&table, &route.tool, arguments));
        }
        if let Some(file) = &outbound.file {
            let arguments = send_arguments(client, &chat, &file.args).await;
            calls.push(SampleCall::new("outbound.file", &file.tool, arguments));
        }
        let optional = [
            ("outbound.image", outbound.image.as_ref().map(|it| &it.tool)),
            ("outbound.seen", outbound.seen.as_ref().map(|it| &it.tool)),
            (
                "outbound.typing",
                outbound.typing.as_ref().map(|it| &it.tool),
            ),
            ("outbound.edit", outbound.edit.as_ref().map(|it| &it.tool)),
        ];
        for (table, tool) in optional {
            calls.extend(tool.map(|tool| SampleCall::optional(table, tool)));
        }
        if let Some(Upload { tool, send, .. }) = &outbound.upload {
            calls.push(SampleCall::new("outbound.upload", tool, None));
            calls.push(SampleCall::new("outbound.upload.send", &send.tool, None));
        }
    }
    calls
}

/// A correct filter may fail on a made-up chat, or without a `$reply`, so a failure is not
/// reported.
async fn send_arguments(
    client: &ChannelClient,
    chat: &ChatId,
    code: &str,
) -> Option<Result<String>> {
    if code.contains("$reply") {
        return None;
    }
    let filter = JqFilter {
        key: "outbound",
        code,
    };
    let vars = client.vars(vars::SEND_FILE, Some(chat), &SAMPLE_SEND_VALUES);
    let arguments = client.jq.arguments(filter, &vars).await.ok()??;
    Some(Ok(arguments))
}
