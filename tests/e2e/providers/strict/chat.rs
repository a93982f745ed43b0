//! Rules that several servers with Chat Completions share.

use serde_json::Value;

use super::{Check, Refusal, is_name, schema, string};
use crate::harness::{Request, model::items};

const MAX_TOOLS: usize = 128;

pub fn calls(message: &Value) -> &[Value] {
    items(&message["tool_calls"])
}

pub fn all_calls(request: &Request) -> impl Iterator<Item = &Value> {
    request.messages().iter().flat_map(calls)
}

/// The messages of one role, each with its index.
pub fn with_role<'a>(
    request: &'a Request,
    role: &'a str,
) -> impl Iterator<Item = (usize, &'a Value)> {
    let messages = request.messages().iter().enumerate();
    messages.filter(move |(_, message)| message["role"] == role)
}

pub fn images(message: &Value) -> usize {
    let parts = items(&message["content"]).iter();
    parts.filter(|part| part["type"] == "image_url").count()
}

pub fn all_images(request: &Request) -> usize {
    request.messages().iter().map(images).sum()
}

pub fn has_images_outside_user_messages(request: &Request) -> bool {
    let mut messages = request.messages().iter();
    messages.any(|message| message["role"] != "user" && images(message) > 0)
}

pub fn is_short_id(id: &Value) -> bool {
    string(id).len() == 9 && string(id).bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Each call has its tool message before any other message comes. The words are OpenAI's.
pub fn pairing(request: &Request) -> Check {
    let mut open: Vec<&str> = Vec::new();
    for message in request.messages().iter().chain([&Value::Null]) {
        if message["role"] == "tool" {
            let answered = open.iter().position(|id| message["tool_call_id"] == *id);
            open.remove(answered.ok_or(Refusal::bad(
                "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with 'tool_calls'.",
            ))?);
        } else {
            require!(
                open.is_empty(),
                "An assistant message with 'tool_calls' must be followed by tool messages responding to each \
                 'tool_call_id'. The following tool_call_ids did not have response messages: {}",
                open.join(", ")
            );
            open = calls(message)
                .iter()
                .map(|call| string(&call["id"]))
                .collect();
        }
    }
    Ok(())
}

/// At most 128 tools, with plain names. The words are OpenAI's.
pub fn tool_list(request: &Request) -> Check {
    let count = items(&request.body["tools"]).len();
    if count > MAX_TOOLS {
        let message = format!(
            "Invalid 'tools': array too long. Expected an array with maximum length {MAX_TOOLS}, but got an array \
             with length {count} instead."
        );
        return Err(Refusal::bad(message)
            .code("array_above_max_length")
            .param("tools"));
    }
    for tool in schema::tools(request) {
        require!(
            is_name(tool.name, 64),
            "Invalid 'tools[{}].name': string does not match pattern. Expected a string that matches the pattern '^[a-zA-Z0-9_-]+$'.",
            tool.index
        );
    }
    Ok(())
}

/// The words are OpenAI's, and DeepSeek's too.
pub fn object_at_root(tool: &schema::Tool) -> Check {
    require!(
        tool.is_object(),
        "Invalid schema for function '{}': schema must be a JSON Schema of 'type: \"object\"', got 'type: {}'.",
        tool.name,
        tool.schema["type"]
    );
    Ok(())
}

pub fn stream_options(request: &Request) -> Check {
    require!(
        request.is_streamed() || request.body["stream_options"].is_null(),
        "Stream options can only be defined when `stream=True`."
    );
    Ok(())
}
