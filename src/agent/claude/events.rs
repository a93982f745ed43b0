//! Turns the events that Claude Code prints into reports for the host.

use std::{collections::HashMap, mem};

use serde_json::Value;

use crate::{
    agent::{
        json::{items, string},
        reporter::Reporter,
    },
    wire::markup::without_reasoning,
};

/// Claude Code's name for a tool of the host is this, followed by the tool's own name.
pub const HOST_TOOL_PREFIX: &str = "mcp__nonnaclaw__";

/// Whether the event holds a part of an answer by the model.
pub fn is_model_answer(event: &Value) -> bool {
    // Claude Code presents an API error as an answer too.
    event["type"] == "assistant" && event["message"]["model"] != "<synthetic>"
}

pub fn is_from_subagent(event: &Value) -> bool {
    !event["parent_tool_use_id"].is_null()
}

/// Whether the event only repeats a message that we sent.
pub fn is_echo(event: &Value) -> bool {
    event["isReplay"] == true
}

/// The id of our message, if the event shows that it has entered the conversation.
pub fn accepted_message_id(event: &Value) -> Option<&str> {
    if event["type"] == "command_lifecycle" && event["state"] == "started" {
        event["command_uuid"].as_str()
    } else if is_echo(event) {
        // The echo can come later, but older versions give no other sign.
        event["uuid"].as_str()
    } else {
        None
    }
}

/// Whether Claude Code waits for [`super::session::Session::answer_hook`].
pub fn is_hook_callback(event: &Value) -> bool {
    event["type"] == "control_request" && event["request"]["subtype"] == "hook_callback"
}

/// A call to a tool of the host. It is reported only if it turns out not to have reached the host.
struct HostCall {
    tool: String,
    arguments: String,
}

#[derive(Default)]
pub struct EventReporter {
    /// The calls that have no result yet, by their ids.
    host_calls: HashMap<String, HostCall>,
    /// Claude Code has just compacted the conversation, and its next message is the summary.
    expects_summary: bool,
}

impl EventReporter {
    pub async fn report(&mut self, event: &Value, reporter: &mut Reporter<'_>) {
        let content = &event["message"]["content"];
        match string(&event["type"]) {
            "assistant" if is_model_answer(event) => self.report_answer(content, reporter).await,
            "user" if !is_echo(event) => {
                if mem::take(&mut self.expects_summary) {
                    let note = format!("Compacted the conversation. {}", content_text(content));
                    reporter.note(&note).await;
                }
                for block in items(content) {
                    if block["type"] == "tool_result" {
                        self.report_result(block, event, reporter).await;
                    }
                }
            }
            "system" if event["subtype"] == "compact_boundary" => self.expects_summary = true,
            "system" if event["subtype"] == "api_retry" => reporter.note(&retry_note(event)).await,
            _ => {}
        }
    }

    async fn report_answer(&mut self, content: &Value, reporter: &mut Reporter<'_>) {
        for block in items(content) {
            match string(&block["type"]) {
                "text" => {
                    let text = without_reasoning(string(&block["text"]));
                    reporter.text(&text).await;
                }
                "tool_use" => self.report_call(block, reporter).await,
                _ => {}
            }
        }
    }

    async fn report_call(&mut self, block: &Value, reporter: &mut Reporter<'_>) {
        let id = string(&block["id"]);
        let name = string(&block["name"]);
        let arguments = block["input"].to_string();
        match name.strip_prefix(HOST_TOOL_PREFIX) {
            Some(tool) => {
                let tool = tool.into();
                self.host_calls
                    .insert(id.into(), HostCall { tool, arguments });
            }
            None => reporter.call(id, name, &arguments).await,
        }
    }

    async fn report_result(&mut self, block: &Value, event: &Value, reporter: &mut Reporter<'_>) {
        let id = string(&block["tool_use_id"]);
        if let Some(call) = self.host_calls.remove(id) {
            if !was_never_run(block, event) {
                return;
            }
            reporter.call(id, &call.tool, &call.arguments).await;
        }
        // Claude Code does not call it an error when a program such as grep exits with 1. It
        // explains the status instead.
        let has_nonzero_status = event["tool_use_result"]["returnCodeInterpretation"].is_string();
        let failed = block["is_error"] == true || has_nonzero_status;
        reporter
            .result(id, &content_text(&block["content"]), failed)
            .await;
    }
}

/// Whether Claude Code refused the call itself, or was stopped before it came to it.
fn was_never_run(result: &Value, event: &Value) -> bool {
    let was_refused = string(&result["content"]).starts_with("<tool_use_error>");
    let was_stopped = items(&event["tool_result_meta"]).iter().any(|meta| {
        meta["id"] == result["tool_use_id"] && meta["call_ended"] == "stopped_before_run"
    });
    was_refused || was_stopped
}

/// The text of a message or a result, which is a string or a list of blocks.
fn content_text(content: &Value) -> String {
    if let Some(text) = content.as_str() {
        return text.into();
    }
    let texts: Vec<_> = items(content).iter().map(block_text).collect();
    texts.join("\n")
}

fn block_text(block: &Value) -> String {
    match string(&block["type"]) {
        "text" => string(&block["text"]).into(),
        "image" => "[an image]".into(),
        other => format!("[a block of type {other}]"),
    }
}

fn retry_note(event: &Value) -> String {
    let error = string(&event["error"]);
    match event["error_status"].as_u64() {
        Some(status) => {
            format!("Asking again, because the model's server answered {status}: {error}")
        }
        None => format!("Asking again, because the model's server gave no answer: {error}"),
    }
}
