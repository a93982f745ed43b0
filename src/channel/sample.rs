//! The calls that a mapping would make, to hold against a server's tools. Nothing is called.

use anyhow::Result;

use super::line::Line;
use crate::{
    domain::{names::ChatId, time::now},
    policy::jq::vars,
};

pub struct Sample {
    /// Its table in the config, under the skill's.
    pub table: String,
    pub tool: String,
    /// Such as the tool would get. Absent where they need a real message.
    pub arguments: Option<Result<String>>,
}

impl Line {
    pub async fn sample_calls(&self) -> Vec<Sample> {
        let mut calls = Vec::new();
        let mut add = |table: &str, tool: &str, arguments| {
            calls.push(Sample {
                table: table.into(),
                tool: tool.into(),
                arguments,
            });
        };
        let chat = self
            .channel
            .chats
            .keys()
            .min()
            .cloned()
            .unwrap_or_else(|| ChatId::new(&self.bridge.id, "1"));
        if let Some(inbound) = &self.channel.inbound {
            if let Some(tool) = &inbound.tool {
                add(
                    "inbound",
                    tool,
                    Some(self.poll_arguments(Some(&chat), None, now() / 1000).await),
                );
            }
            if let Some(detail) = &inbound.detail {
                add("inbound.detail", &detail.tool, None);
            }
            if let Some(download) = &inbound.download {
                add("inbound.download", &download.tool, None);
            }
            if let Some(ack) = &inbound.ack {
                add("inbound.ack", &ack.tool, None);
            }
        }
        if let Some(outbound) = &self.channel.outbound {
            add(
                "outbound",
                &outbound.tool,
                self.sample_send(&chat, &outbound.args).await,
            );
            for (name, route) in &outbound.routes {
                add(
                    &format!("outbound.routes.{name}"),
                    &route.tool,
                    self.sample_send(&chat, &route.args).await,
                );
            }
            if let Some(file) = &outbound.file {
                add(
                    "outbound.file",
                    &file.tool,
                    self.sample_send(&chat, &file.args).await,
                );
            }
        }
        calls
    }

    /// A filter may rightly fail on a made-up chat, or with no `$reply`, so a failure is no finding.
    async fn sample_send(&self, chat: &ChatId, code: &str) -> Option<Result<String>> {
        let made_up = [
            r#""text""#,
            "null",
            r#""/a.txt""#,
            r#""a.txt""#,
            r#""text/plain""#,
        ];
        let vars = self.vars(vars::SEND_FILE, Some(chat), &made_up);
        let arguments = self
            .mapper
            .arguments("outbound", code, &vars)
            .await
            .ok()
            .flatten();
        arguments.filter(|_| !code.contains("$reply")).map(Ok)
    }
}
