//! Anthropic Messages. Sources: the SDK (PyPI's anthropic 2.25), the API's reference on errors and
//! on preserved thinking, anthropics/claude-code 40075 and anomalyco/opencode 2082.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    Check, Provider, Refusal, binding, is_name, output_limit, schema, string, tokens, unknown_key,
};
use crate::harness::{
    Request,
    model::{Api, items},
};

const KEYS: &str = "model messages max_tokens cache_control container context_management diagnostics inference_geo \
    metadata output_config service_tier speed stop_sequences stream system thinking tool_choice tools";
const MODELS: [&str; 3] = ["claude-sonnet-5-6", "claude-opus-5-6", "claude-haiku-5-5"];
const CONTEXT_TOKENS: u64 = 1_000_000;
const MAX_OUTPUT_TOKENS: u64 = 128_000;
const MAX_CACHE_MARKS: usize = 4;

pub const ANTHROPIC: Provider = Provider {
    api: Api::Anthropic,
    base_path: "",
    model: MODELS[0],
    bad_key: Some((401, "API key is invalid.")),
    rules,
    outage: |_| Err(Refusal::new(529, "Overloaded")),
    error_body,
    think: binding::think,
    sent_back: Some(r#""signature":"#),
    ..Provider::COMPATIBLE
};

fn error_body(refusal: &Refusal) -> Value {
    let kind = match refusal.status {
        401 => "authentication_error",
        404 => "not_found_error",
        529 => "overloaded_error",
        _ => "invalid_request_error",
    };
    json!({"type": "error", "error": {"type": kind, "message": refusal.message}, "request_id": "req_1"})
}

fn rules(request: &Request) -> Check {
    settings(request)?;
    tools(request)?;
    order(request)?;
    for block in binding::blocks(request) {
        content(&block.value, &block.path)?;
    }
    pairing(request)?;
    cache_marks(request)?;
    binding::check(request)
}

fn settings(request: &Request) -> Check {
    let body = &request.body;
    let model = string(&body["model"]);
    require!(
        request.header("anthropic-version").is_some(),
        "anthropic-version: header is required"
    );
    if !MODELS.contains(&model) {
        return Err(Refusal::new(404, format!("model: {model}")));
    }
    if let Some(key) = unknown_key(body, KEYS) {
        return Err(Refusal::bad(format!(
            "{key}: Extra inputs are not permitted"
        )));
    }
    let limit = output_limit(request).ok_or(Refusal::bad("max_tokens: Field required"))?;
    require!(
        limit <= MAX_OUTPUT_TOKENS,
        "max_tokens: {limit} > {MAX_OUTPUT_TOKENS}, which is the maximum allowed number of output tokens for {model}"
    );
    let size = tokens(request);
    require!(
        size <= CONTEXT_TOKENS,
        "prompt is too long: {size} tokens > {CONTEXT_TOKENS} maximum"
    );
    let thinking = string(&body["thinking"]["type"]);
    require!(
        matches!(thinking, "" | "adaptive"),
        "\"thinking.type.{thinking}\" is not supported for this model."
    );
    require!(
        matches!(
            string(&body["output_config"]["effort"]),
            "" | "low" | "medium" | "high" | "xhigh" | "max"
        ),
        "output_config.effort: Input should be 'low', 'medium', 'high', 'xhigh' or 'max'"
    );
    require!(
        !matches!(string(&body["tool_choice"]["type"]), "any" | "tool"),
        "tool_choice: type \"tool\" and \"any\" are not supported for this model."
    );
    items(&body["system"])
        .iter()
        .try_for_each(|block| content(block, "system"))
}

/// OpenRouter passes these refusals on.
pub fn tools(request: &Request) -> Check {
    let mut names = HashSet::new();
    for tool in schema::tools(request) {
        let at = format!("tools.{}.custom", tool.index);
        require!(
            is_name(tool.name, 128),
            "{at}.name: String should match pattern '^[a-zA-Z0-9_-]{{1,128}}$'"
        );
        require!(names.insert(tool.name), "tools: Tool names must be unique.");
        require!(
            tool.is_object(),
            "{at}.input_schema.type: Input should be 'object'"
        );
        require!(
            !tool.has_at_root(&["oneOf", "allOf", "anyOf"]),
            "{at}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"
        );
        require!(
            tool.metaschema_error().is_none(),
            "{at}.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12"
        );
        for node in tool.nodes() {
            require!(
                node.property_names()
                    .all(|name| is_name(&name.replace('.', "_"), 64)),
                "{at}.input_schema.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{{1,64}}$'"
            );
        }
    }
    Ok(())
}

fn order(request: &Request) -> Check {
    let messages = request.messages();
    require!(
        !messages.is_empty(),
        "messages: at least one message is required"
    );
    require!(
        messages[0]["role"] == "user",
        "messages: first message must use the \"user\" role"
    );
    require!(
        messages[messages.len() - 1]["role"] != "assistant",
        "This model does not support assistant message prefill. The conversation must end with a user message."
    );
    for (index, message) in messages.iter().enumerate() {
        require!(
            message["content"] != "" && message["content"] != json!([]),
            "messages.{index}: all messages must have non-empty content except for the optional final assistant message"
        );
    }
    Ok(())
}

fn content(block: &Value, at: &str) -> Check {
    match string(&block["type"]) {
        "text" => {
            let text = string(&block["text"]);
            require!(
                !text.is_empty(),
                "{at}: text content blocks must be non-empty"
            );
            require!(
                !text.trim().is_empty(),
                "{at}: text content blocks must contain non-whitespace text"
            );
        }
        "thinking" => {
            require!(
                block["thinking"].is_string(),
                "{at}.thinking.thinking: Field required"
            );
            require!(
                block.get("cache_control").is_none(),
                "{at}.thinking.cache_control: Extra inputs are not permitted"
            );
        }
        "tool_use" => {
            require!(
                is_name(string(&block["id"]), usize::MAX),
                "{at}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
            );
            require!(
                block["input"].is_object(),
                "{at}.tool_use.input: Input should be a valid dictionary"
            );
        }
        "tool_result" => items(&block["content"])
            .iter()
            .try_for_each(|inner| content(inner, at))?,
        "image" => {
            require!(
                !string(&block["source"]["data"]).is_empty(),
                "{at}.image.source.base64: image cannot be empty"
            );
        }
        "document" | "redacted_thinking" | "server_tool_use" | "web_search_tool_result" => {}
        other => {
            return Err(Refusal::bad(format!(
                "{at}: Input tag '{other}' found using 'type' does not match any of the expected tags"
            )));
        }
    }
    Ok(())
}

/// The results of a message's calls come first in the next message.
fn pairing(request: &Request) -> Check {
    let blocks = binding::blocks(request);
    let mut seen = HashSet::new();
    let mut open = Vec::new();
    let mut has_results = false;
    let unanswered = |open: &[&str]| {
        format!(
            "`tool_use` ids were found without `tool_result` blocks immediately after: {}. Each `tool_use` block \
             must have a corresponding `tool_result` block in the next message.",
            open.join(", ")
        )
    };
    for block in &blocks {
        let at = &block.path;
        if block.value["type"] == "tool_result" {
            let id = string(&block.value["tool_use_id"]);
            require!(
                open.contains(&id),
                "{at}: unexpected `tool_use_id` found in `tool_result` blocks: {id}. Each `tool_result` block must \
                 have a corresponding `tool_use` block in the previous message."
            );
            open.retain(|open| *open != id);
            has_results = true;
            continue;
        }
        if has_results || block.role != "assistant" {
            require!(open.is_empty(), "{at}: {}", unanswered(&open));
        }
        has_results = false;
        if block.value["type"] == "tool_use" {
            let id = string(&block.value["id"]);
            require!(seen.insert(id), "{at}: `tool_use` ids must be unique");
            open.push(id);
        }
    }
    require!(open.is_empty(), "messages: {}", unanswered(&open));
    Ok(())
}

fn cache_marks(request: &Request) -> Check {
    let body = &request.body;
    let blocks = request
        .messages()
        .iter()
        .flat_map(|message| items(&message["content"]));
    let inner = blocks.clone().flat_map(|block| items(&block["content"]));
    let places = [body]
        .into_iter()
        .chain(items(&body["tools"]))
        .chain(items(&body["system"]))
        .chain(blocks)
        .chain(inner);
    let marks = places
        .filter(|place| place["cache_control"].is_object())
        .count();
    require!(
        marks <= MAX_CACHE_MARKS,
        "A maximum of {MAX_CACHE_MARKS} blocks with cache_control may be provided. Found {marks}."
    );
    Ok(())
}
