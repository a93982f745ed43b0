//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{Reply, Request, Stop, count, items, text};
use crate::agent::{
    builtin::conversation::{Answer, Call, Content, Message},
    image::Image,
};

pub fn body(request: &Request) -> Value {
    let cache = json!({"type": "ephemeral"});
    let mut messages: Vec<_> = request.messages.iter().map(message).collect();
    // The newest mark writes the cache. The one before it is where the last request wrote, which
    // the API would not find by itself after a step of many blocks.
    for message in messages
        .iter_mut()
        .rev()
        .filter(|message| message["role"] == "user")
        .take(2)
    {
        if let Some(block) = message["content"]
            .as_array_mut()
            .and_then(|blocks| blocks.last_mut())
        {
            block["cache_control"] = cache.clone();
        }
    }
    let mut tools: Vec<_> = (request.tools.iter())
        .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema}))
        .collect();
    let mut body = json!({
        "model": request.model.name,
        "max_tokens": request.model.max_output_tokens,
        "system": [{"type": "text", "text": request.system, "cache_control": cache}],
    });
    if !tools.is_empty() {
        let search = json!({"type": "web_search_20250305", "name": "web_search", "max_uses": 5});
        tools.extend(request.model.web_search.then_some(search));
        body["tools"] = tools.into();
    }
    body["messages"] = messages.into();
    body
}

fn message(message: &Message) -> Value {
    let (role, content): (_, Vec<_>) = match message {
        Message::User(content) => ("user", blocks(content)),
        Message::Assistant(Answer {
            native: Value::Array(blocks),
            ..
        }) => ("assistant", blocks.clone()),
        Message::Assistant(Answer { text, calls, .. }) => {
            let call = |call: &Call| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input()});
            (
                "assistant",
                text_block(text)
                    .into_iter()
                    .chain(calls.iter().map(call))
                    .collect(),
            )
        }
        Message::Results { results } => {
            let results = results.iter().map(|result| {
                let content = blocks(&result.content);
                json!({"type": "tool_result", "tool_use_id": result.id, "is_error": result.failed, "content": content})
            });
            ("user", results.collect())
        }
    };
    json!({"role": role, "content": content})
}

fn blocks(content: &Content) -> Vec<Value> {
    content
        .images
        .iter()
        .map(Image::block)
        .chain(text_block(&content.text))
        .collect()
}

/// The API refuses a blank one.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

pub fn parse(body: &Value) -> Option<Reply> {
    let content = body["content"].as_array()?;
    let of = |kind: &'static str| content.iter().filter(move |block| block["type"] == kind);
    let call = |block: &Value| Call {
        id: text(&block["id"]),
        name: text(&block["name"]),
        arguments: block["input"].clone(),
    };
    let searches: Vec<_> = of("server_tool_use")
        .map(|block| block["input"].clone())
        .collect();
    // What it said before a search ("Let me look that up") is not part of the answer.
    let last_words = content
        .rsplit(|block| block["type"] == "web_search_tool_result")
        .next()?;
    let mut said: String = last_words
        .iter()
        .filter_map(|block| block["text"].as_str())
        .collect();
    let mut sources = indexmap::IndexSet::new();
    sources.extend(
        last_words
            .iter()
            .flat_map(|block| items(&block["citations"]))
            .filter_map(|c| c["url"].as_str()),
    );
    if !sources.is_empty() {
        said += &format!("\n\n{}", Vec::from_iter(sources).join("\n"));
    }
    let plain = of("text").count() + of("tool_use").count() == content.len();
    let usage = [
        "input_tokens",
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
        "output_tokens",
    ];
    let answer = Answer {
        text: said,
        calls: of("tool_use").map(call).collect(),
        native: if plain {
            Value::Null
        } else {
            body["content"].clone()
        },
        tokens: count(&body["usage"], &usage),
    };
    let stop = match body["stop_reason"].as_str() {
        Some("max_tokens" | "model_context_window_exceeded") => Stop::Length,
        Some("pause_turn") => Stop::Paused,
        Some("refusal") => Stop::Declined,
        _ => Stop::Finished,
    };
    Some(Reply {
        answer,
        stop,
        searches,
    })
}
