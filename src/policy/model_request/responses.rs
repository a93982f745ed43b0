//! The rules that are particular to OpenAI's Responses, where much of a request can refer to what
//! the provider has stored for the key, or make it run tools of its own.

use serde_json::{Map, Value};

use super::refusal::{MAX_QUOTED_BYTES, Refusal};
use crate::domain::text::clip;

pub const KEYS: &str = "model instructions input tools tool_choice parallel_tool_calls stream
    stream_options store include max_output_tokens max_tool_calls temperature top_p top_logprobs
    text truncation reasoning user safety_identifier prompt_cache_key";

/// The keys that `reasoning` may have. Others choose a more expensive mode, or store the reasoning
/// at the provider.
const REASONING_KEYS: [&str; 3] = ["effort", "summary", "context"];

/// The types of input item that hold their whole content. Others refer to what the provider has
/// stored, or add tools.
const WHOLE_ITEMS: [&str; 4] = [
    "function_call",
    "function_call_output",
    "custom_tool_call",
    "custom_tool_call_output",
];

/// A web search passes here. The rules that all protocols share decide whether it is allowed.
pub fn check(request: &Map<String, Value>) -> Result<(), Refusal> {
    let field = |key: &str| request.get(key).unwrap_or(&Value::Null);
    let list = |key: &str| field(key).as_array().into_iter().flatten();
    if !matches!(field("store"), Value::Null | Value::Bool(false)) {
        return Err(Refusal::Stored("`store`".into()));
    }
    let reasoning_keys = field("reasoning")
        .as_object()
        .into_iter()
        .flat_map(Map::keys);
    for key in reasoning_keys {
        if !REASONING_KEYS.contains(&key.as_str()) {
            return Err(Refusal::UnknownKey(format!(
                "reasoning.{}",
                clip(key, MAX_QUOTED_BYTES)
            )));
        }
    }
    if field("input").is_object() || field("tools").is_object() {
        return Err(Refusal::Malformed(
            "`input` and `tools` must be lists".into(),
        ));
    }
    let choice = field("tool_choice");
    if choice.is_object() && !matches!(type_of(choice)?, "function" | "custom") {
        return Err(Refusal::UnknownKey("tool_choice.type".into()));
    }
    list("tools").try_for_each(check_tool)?;
    list("input").try_for_each(check_item)
}

fn check_tool(tool: &Value) -> Result<(), Refusal> {
    let kind = type_of(tool)?;
    if matches!(kind, "function" | "custom") || kind.starts_with("web_search") {
        return Ok(());
    }
    Err(Refusal::Stored(format!(
        "a tool of type `{}`",
        clip(kind, MAX_QUOTED_BYTES)
    )))
}

fn check_item(item: &Value) -> Result<(), Refusal> {
    let kind = type_of(item)?;
    let is_whole = match kind {
        // An item with no type and only an id is a reference.
        "" | "message" => item["role"].is_string() && !item["content"].is_null(),
        "reasoning" => {
            item["id"].is_null()
                || item["encrypted_content"]
                    .as_str()
                    .is_some_and(|text| !text.is_empty())
        }
        kind => WHOLE_ITEMS.contains(&kind),
    };
    if is_whole {
        return Ok(());
    }
    Err(Refusal::Stored(format!(
        "an item of type `{}`",
        clip(kind, MAX_QUOTED_BYTES)
    )))
}

/// It fails if a server that reads keys in any case could find another type.
fn type_of(object: &Value) -> Result<&str, Refusal> {
    let mut keys = object.as_object().into_iter().flat_map(Map::keys);
    if keys.any(|key| key != "type" && key.eq_ignore_ascii_case("type")) {
        return Err(Refusal::RepeatedKey);
    }
    Ok(object["type"].as_str().unwrap_or_default())
}
