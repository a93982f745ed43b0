//! Anthropic's Messages API.

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::request::{Activity, Reply, Request, StopReason};
use crate::agent::{
    builtin::conversation::{Answer, Call, CallResult, Content, Message},
    image::Image,
    json::{items, string},
    mcp::Tool,
};

const MAX_SEARCHES_PER_REQUEST: u32 = 5;

/// The types of the blocks that hold a search by the provider, and its result.
const SEARCH: &str = "server_tool_use";
const SEARCH_RESULT: &str = "web_search_tool_result";

pub fn request_body(request: &Request) -> Value {
    let mut body = json!({
        "model": request.model.name,
        "max_tokens": request.model.reserved_output_tokens(),
        "system": [{"type": "text", "text": request.system, "cache_control": cache_mark()}],
    });
    if !request.tools.is_empty() {
        let mut tools: Vec<_> = request.tools.iter().map(encode_tool).collect();
        if request.model.web_search {
            tools.push(json!({
                "type": "web_search_20250305",
                "name": "web_search",
                "max_uses": MAX_SEARCHES_PER_REQUEST,
            }));
        }
        body["tools"] = tools.into();
    }
    let mut messages: Vec<_> = request.messages.iter().map(encode_message).collect();
    add_cache_marks(&mut messages);
    body["messages"] = messages.into();
    body
}

fn cache_mark() -> Value {
    json!({"type": "ephemeral"})
}

/// Marks the last two user messages. The newest mark writes the cache. The other is where the last
/// request wrote it, which the API would not find by itself after a step with many blocks.
fn add_cache_marks(messages: &mut [Value]) {
    let newest_first = messages.iter_mut().rev();
    let from_user = newest_first.filter(|message| message["role"] == "user");
    for message in from_user.take(2) {
        if let Some(blocks) = message["content"].as_array_mut()
            && let Some(last_block) = blocks.last_mut()
        {
            last_block["cache_control"] = cache_mark();
        }
    }
}

fn encode_tool(tool: &Tool) -> Value {
    json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema})
}

fn encode_message(message: &Message) -> Value {
    match message {
        Message::User(content) | Message::Steer(content) => {
            json!({"role": "user", "content": encode_content(content)})
        }
        Message::Assistant(answer) => {
            json!({"role": "assistant", "content": encode_answer(answer)})
        }
        Message::Results { results } => {
            let blocks: Vec<_> = results.iter().map(encode_result).collect();
            json!({"role": "user", "content": blocks})
        }
    }
}

fn encode_answer(answer: &Answer) -> Vec<Value> {
    if let Value::Array(blocks) = &answer.native {
        return blocks.clone();
    }
    let mut blocks = Vec::from_iter(encode_text(&answer.text));
    for call in &answer.calls {
        blocks.push(json!({
            "type": "tool_use",
            "id": call.id,
            "name": call.name,
            "input": call.arguments_as_object(),
        }));
    }
    blocks
}

fn encode_result(result: &CallResult) -> Value {
    json!({
        "type": "tool_result",
        "tool_use_id": result.id,
        "is_error": result.failed,
        "content": encode_content(&result.content),
    })
}

fn encode_content(content: &Content) -> Vec<Value> {
    let images = content.images.iter().map(Image::to_anthropic_block);
    images.chain(encode_text(&content.text)).collect()
}

/// Returns `None` for a blank text, which the API refuses.
fn encode_text(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

pub fn parse_reply(body: &Value) -> Option<Reply> {
    let blocks = body["content"].as_array()?;

    // What the model said before a search ("Let me look that up") is not part of the answer.
    let last_result = blocks
        .iter()
        .rposition(|block| block["type"] == SEARCH_RESULT);
    let (search_blocks, answer_blocks) = blocks.split_at(last_result.map_or(0, |index| index + 1));
    let text = text_with_sources(answer_blocks);

    let mut activity: Vec<_> = search_blocks.iter().filter_map(parse_activity).collect();
    activity.push(Activity::Text(text.clone()));
    let open_searches = blocks_of_type(answer_blocks, SEARCH);
    activity.extend(open_searches.filter_map(parse_activity));

    let can_be_rebuilt = blocks
        .iter()
        .all(|block| matches!(string(&block["type"]), "text" | "tool_use"));
    let native = if can_be_rebuilt {
        Value::Null
    } else {
        body["content"].clone()
    };
    let stop_reason = match string(&body["stop_reason"]) {
        "max_tokens" | "model_context_window_exceeded" => StopReason::Length,
        "pause_turn" => StopReason::Paused,
        "refusal" => StopReason::Declined,
        _ => StopReason::Finished,
    };
    Some(Reply {
        answer: Answer {
            text,
            calls: blocks_of_type(blocks, "tool_use").map(parse_call).collect(),
            native,
            ..Answer::default()
        },
        stop_reason,
        activity,
    })
}

fn blocks_of_type<'a>(blocks: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    blocks.iter().filter(move |block| block["type"] == kind)
}

/// The text of the blocks, followed by the addresses that they cite.
fn text_with_sources(blocks: &[Value]) -> String {
    let mut text: String = blocks.iter().map(|block| string(&block["text"])).collect();
    let sources: IndexSet<_> = blocks
        .iter()
        .flat_map(|block| items(&block["citations"]))
        .filter_map(|citation| citation["url"].as_str())
        .collect();
    if !sources.is_empty() {
        text += "\n\n";
        text += &Vec::from_iter(sources).join("\n");
    }
    text
}

fn parse_call(block: &Value) -> Call {
    Call {
        id: string(&block["id"]).into(),
        name: string(&block["name"]).into(),
        arguments: block["input"].clone(),
    }
}

fn parse_activity(block: &Value) -> Option<Activity> {
    match string(&block["type"]) {
        "text" => Some(Activity::Text(string(&block["text"]).into())),
        SEARCH => Some(Activity::Search {
            id: string(&block["id"]).into(),
            arguments: block["input"].to_string(),
        }),
        SEARCH_RESULT => Some(Activity::SearchResult {
            id: string(&block["tool_use_id"]).into(),
            output: block["content"].to_string(),
            failed: block["content"]["type"] == "web_search_tool_result_error",
        }),
        _ => None,
    }
}
