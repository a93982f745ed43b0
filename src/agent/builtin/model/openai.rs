//! OpenAI's chat completions, as every compatible server takes them.

use serde_json::{Map, Value, json};

use super::{Reply, Request, Stop, count, items, text};
use crate::agent::{
    builtin::conversation::{Answer, Call, Message},
    image::Image,
};

pub fn body(request: &Request) -> Value {
    let limit = if request.learnt.max_completion_tokens {
        "max_completion_tokens"
    } else {
        "max_tokens"
    };
    let mut body = frame(request, request.messages.iter().flat_map(messages));
    body[limit] = request.model.max_output_tokens.into();
    body
}

/// The part of a request that Ollama's API has too.
pub fn frame(request: &Request, messages: impl Iterator<Item = Value>) -> Value {
    let mut body = json!({"model": request.model.name, "stream": false});
    body["messages"] = [json!({"role": "system", "content": request.system})]
        .into_iter()
        .chain(messages)
        .collect();
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
            json!({"type": "function", "function": function})
        });
        body["tools"] = tools.collect();
    }
    body
}

fn messages(message: &Message) -> Vec<Value> {
    match message {
        Message::User(content) => vec![user(&content.text, &content.images)],
        Message::Assistant(answer) => {
            vec![assistant(answer, |call| call.input().to_string().into())]
        }
        Message::Results { results } => {
            // Only a user message can carry images.
            let images: Vec<_> = results
                .iter()
                .flat_map(|result| result.content.images.clone())
                .collect();
            let shown =
                (!images.is_empty()).then(|| user("The images from those tool results:", &images));
            let results = results
                .iter()
                .map(|r| json!({"role": "tool", "tool_call_id": r.id, "content": r.content.text}));
            results.chain(shown).collect()
        }
    }
}

fn user(text: &str, images: &[Image]) -> Value {
    if images.is_empty() {
        return json!({"role": "user", "content": text});
    }
    let images = images
        .iter()
        .map(|Image { media_type, base64 }| json!({"type": "image_url", "image_url": {"url": format!("data:{media_type};base64,{base64}")}}));
    let parts: Value = [json!({"type": "text", "text": text})]
        .into_iter()
        .chain(images)
        .collect();
    json!({"role": "user", "content": parts})
}

pub fn assistant(answer: &Answer, arguments: fn(&Call) -> Value) -> Value {
    let mut message = json!({"role": "assistant", "content": answer.text});
    if answer.calls.is_empty() {
        return message;
    }
    let calls = answer.calls.iter().enumerate().map(|(at, call)| {
        let mut sent = json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments(call)}});
        if let Some(signature) = answer.native["tool_calls"][at].get("extra_content") {
            sent["extra_content"] = signature.clone();
        }
        sent
    });
    message["tool_calls"] = calls.collect();
    for key in REASONING {
        if let Some(reasoning) = answer
            .native
            .get(key)
            .filter(|reasoning| !reasoning.is_null())
        {
            message[key] = reasoning.clone();
        }
    }
    message
}

/// Where servers put the reasoning that they want back with a tool call.
const REASONING: [&str; 3] = ["reasoning_content", "reasoning_details", "thinking"];

pub fn parse(body: &Value) -> Option<Reply> {
    let choice = &body["choices"][0];
    reply(
        &choice["message"],
        &choice["finish_reason"],
        count(&body["usage"], &["prompt_tokens", "completion_tokens"]),
    )
}

pub fn reply(message: &Value, reason: &Value, tokens: usize) -> Option<Reply> {
    let fields = message.as_object()?;
    let calls: Vec<_> = items(&message["tool_calls"]).iter().map(call).collect();
    let signed = items(&message["tool_calls"])
        .iter()
        .any(|call| call.get("extra_content").is_some());
    let wanted = |key: &str| REASONING.contains(&key) || (signed && key == "tool_calls");
    let native: Map<_, _> = fields
        .iter()
        .filter(|(key, _)| wanted(key))
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect();
    let native = if calls.is_empty() || native.is_empty() {
        Value::Null
    } else {
        native.into()
    };
    let said = match &message["content"] {
        Value::Array(parts) => parts
            .iter()
            .filter_map(|part| part["text"].as_str())
            .collect(),
        Value::Null => text(&message["refusal"]),
        content => text(content),
    };
    // A local server with no parser for its model's reasoning leaves that in the answer.
    let thought = said
        .trim_start()
        .strip_prefix("<think>")
        .map(|rest| rest.split_once("</think>").unwrap_or_default());
    let text = thought
        .map_or(&*said, |(_, answer)| answer.trim_start())
        .into();
    let stop = match reason.as_str() {
        Some("length") => Stop::Length,
        Some("content_filter") => Stop::Declined,
        _ => Stop::Finished,
    };
    Some(Reply {
        answer: Answer {
            text,
            calls,
            native,
            tokens,
        },
        stop,
        searches: Vec::new(),
    })
}

fn call(call: &Value) -> Call {
    let arguments = match &call["function"]["arguments"] {
        Value::Null => json!({}),
        Value::String(json) if json.trim().is_empty() => json!({}),
        // What is not JSON stays a string, and the model is told so.
        Value::String(json) => serde_json::from_str(json).unwrap_or_else(|_| json.as_str().into()),
        arguments => arguments.clone(),
    };
    let id = Some(text(&call["id"])).filter(|id| !id.is_empty());
    let id = id.unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
    Call {
        id,
        name: text(&call["function"]["name"]),
        arguments,
    }
}
