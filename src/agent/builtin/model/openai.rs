//! OpenAI's chat completions, in the form that every compatible server accepts.

use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::request::{Activity, Reply, Request, StopReason};
use crate::agent::{
    builtin::conversation::{Answer, Call, CallResult, Message},
    image::Image,
    json::{items, string},
    mcp::Tool,
};

/// Where servers put the reasoning that they want back with a tool call.
const REASONING_KEYS: [&str; 3] = ["reasoning_content", "reasoning_details", "thinking"];

/// Where a server puts the signature of a tool call, which it wants back too.
const SIGNATURE_KEY: &str = "extra_content";

pub fn request_body(request: &Request) -> Value {
    let limit_key = if request.learnt.max_completion_tokens {
        "max_completion_tokens"
    } else {
        "max_tokens"
    };
    let mut body = common_body(request, request.messages.iter().flat_map(encode_message));
    body[limit_key] = request.model.reserved_output_tokens().into();
    body
}

/// The part of a request that is the same in Ollama's API.
pub fn common_body(request: &Request, messages: impl Iterator<Item = Value>) -> Value {
    let system = json!({"role": "system", "content": request.system});
    let mut body = json!({"model": request.model.name, "stream": false});
    body["messages"] = [system].into_iter().chain(messages).collect();
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(encode_tool).collect();
    }
    body
}

fn encode_tool(tool: &Tool) -> Value {
    json!({
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema},
    })
}

fn encode_message(message: &Message) -> Vec<Value> {
    match message {
        Message::User(content) | Message::Steer(content) => {
            vec![encode_user_message(&content.text, &content.images)]
        }
        Message::Assistant(answer) => vec![encode_answer(answer, arguments_as_string)],
        Message::Results { results } => encode_results(results),
    }
}

fn arguments_as_string(call: &Call) -> Value {
    call.arguments_as_object().to_string().into()
}

fn encode_results(results: &[CallResult]) -> Vec<Value> {
    let mut messages = Vec::new();
    let mut images = Vec::new();
    for CallResult { id, content, .. } in results {
        messages.push(json!({"role": "tool", "tool_call_id": id, "content": content.text}));
        images.extend_from_slice(&content.images);
    }
    // Only a user message can carry images.
    if !images.is_empty() {
        let text = "The images from those tool results:";
        messages.push(encode_user_message(text, &images));
    }
    messages
}

fn encode_user_message(text: &str, images: &[Image]) -> Value {
    if images.is_empty() {
        return json!({"role": "user", "content": text});
    }
    let mut parts = vec![json!({"type": "text", "text": text})];
    for Image { media_type, base64 } in images {
        let url = format!("data:{media_type};base64,{base64}");
        parts.push(json!({"type": "image_url", "image_url": {"url": url}}));
    }
    json!({"role": "user", "content": parts})
}

pub fn encode_answer(answer: &Answer, encode_arguments: fn(&Call) -> Value) -> Value {
    let mut message = json!({"role": "assistant", "content": answer.text});
    if answer.calls.is_empty() {
        return message;
    }

    let mut calls = Vec::new();
    for (index, call) in answer.calls.iter().enumerate() {
        let mut encoded = json!({
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": encode_arguments(call)},
        });
        if let Some(signature) = answer.native["tool_calls"][index].get(SIGNATURE_KEY) {
            encoded[SIGNATURE_KEY] = signature.clone();
        }
        calls.push(encoded);
    }
    message["tool_calls"] = calls.into();

    for key in REASONING_KEYS {
        let reasoning = &answer.native[key];
        if !reasoning.is_null() {
            message[key] = reasoning.clone();
        }
    }
    message
}

pub fn parse_reply(body: &Value) -> Option<Reply> {
    let choice = &body["choices"][0];
    parse_message(&choice["message"], &choice["finish_reason"])
}

/// Reads the assistant's message, which has the same form in Ollama's API.
pub fn parse_message(message: &Value, finish_reason: &Value) -> Option<Reply> {
    let fields = message.as_object()?;
    let text = without_reasoning(&message_text(message)).to_owned();
    let calls = items(&message["tool_calls"]);
    let stop_reason = match string(finish_reason) {
        "length" => StopReason::Length,
        "content_filter" => StopReason::Declined,
        _ => StopReason::Finished,
    };
    Some(Reply {
        activity: vec![Activity::Text(text.clone())],
        answer: Answer {
            text,
            calls: calls.iter().map(parse_call).collect(),
            native: native_fields(fields, calls),
            ..Answer::default()
        },
        stop_reason,
    })
}

fn message_text(message: &Value) -> String {
    match &message["content"] {
        Value::Array(parts) => parts.iter().map(|part| string(&part["text"])).collect(),
        Value::Null => string(&message["refusal"]).into(),
        content => string(content).into(),
    }
}

/// A local server that has no parser for its model's reasoning leaves that in the answer.
fn without_reasoning(text: &str) -> &str {
    let Some(after_opening) = text.trim_start().strip_prefix("<think>") else {
        return text;
    };
    match after_opening.split_once("</think>") {
        Some((_, answer)) => answer.trim_start(),
        None => "",
    }
}

/// The fields of a message that the server wants back with its calls, or null if there are none.
fn native_fields(fields: &Map<String, Value>, calls: &[Value]) -> Value {
    if calls.is_empty() {
        return Value::Null;
    }
    let calls_are_signed = calls.iter().any(|call| call.get(SIGNATURE_KEY).is_some());
    let mut native = Map::new();
    for (key, value) in fields {
        if REASONING_KEYS.contains(&key.as_str()) || (calls_are_signed && key == "tool_calls") {
            native.insert(key.clone(), value.clone());
        }
    }
    if native.is_empty() {
        Value::Null
    } else {
        native.into()
    }
}

fn parse_call(call: &Value) -> Call {
    let arguments = match &call["function"]["arguments"] {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        // What is not JSON stays a string, and the model is told so.
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
        arguments => arguments.clone(),
    };
    let id = match string(&call["id"]) {
        "" => Uuid::new_v4().simple().to_string(),
        id => id.into(),
    };
    Call {
        id,
        name: string(&call["function"]["name"]).into(),
        arguments,
    }
}
