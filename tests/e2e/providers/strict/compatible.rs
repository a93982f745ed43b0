//! DeepSeek, Groq and OpenRouter.

use serde_json::{Value, json};

use super::{
    Check, Provider, Refusal, THOUGHT, anthropic, chat, is_name, output_limit, quirks, schema,
    string, tokens, unknown_key,
};
use crate::harness::{Request, model::items};

/// Sources: api-docs.deepseek.com on thinking mode, openclaw/openclaw 73417 and
/// NousResearch/hermes-agent 17341.
pub const DEEPSEEK: Provider = Provider {
    base_path: "",
    model: "deepseek-flash",
    bad_key: Some((401, "Authentication Fails, Your api key is invalid")),
    rules: deepseek_rules,
    sent_back: Some(THOUGHT),
    quirks: &[
        quirks::keepalive_comment,
        quirks::cache_hits_and_misses,
        quirks::usage_on_finish,
    ],
    ..Provider::COMPATIBLE
};

fn deepseek_rules(request: &Request) -> Check {
    let model = string(&request.body["model"]);
    require!(
        matches!(model, "deepseek-flash" | "deepseek-v4-pro"),
        "The supported API model names are deepseek-flash, deepseek-v4-pro, but you passed {model}."
    );
    for (_, message) in chat::with_role(request, "assistant") {
        require!(
            request.tools().is_empty() || !string(&message["reasoning_content"]).is_empty(),
            "The `reasoning_content` in the thinking mode must be passed back to the API."
        );
    }
    chat::tool_list(request)?;
    schema::tools(request).try_for_each(|tool| chat::object_at_root(&tool))?;
    chat::stream_options(request)?;
    chat::pairing(request)
}

const GROQ_KEYS: &str = "model messages frequency_penalty include_reasoning max_completion_tokens max_tokens n \
    parallel_tool_calls presence_penalty reasoning_effort reasoning_format response_format seed service_tier stop \
    stream stream_options temperature tool_choice tools top_p user";
const GROQ_DEFAULT_OUTPUT_LIMIT: u64 = 2048;
const GROQ_MAX_IMAGES: usize = 3;

/// Sources: the SDK (PyPI's groq 1.7), janhq/jan 8136, continuedev/continue 10218 and usestrix/strix 1088.
pub const GROQ: Provider = Provider {
    base_path: "/openai/v1",
    model: "qwen/qwen3.6-27b",
    bad_key: Some((401, "Invalid API Key")),
    rules: |request| groq_rules(request, 250_000),
    error_body: |refusal| {
        let kind = if refusal.status == 413 {
            "tokens"
        } else {
            "invalid_request_error"
        };
        json!({"error": {"message": refusal.message, "type": kind, "code": refusal.code}})
    },
    default_output_limit: GROQ_DEFAULT_OUTPUT_LIMIT,
    quirks: &[
        quirks::reasoning_key,
        quirks::whole_calls,
        quirks::usage_three_times,
        quirks::usage_only_if_asked,
    ],
    ..Provider::COMPATIBLE
};

pub const GROQ_FREE_PLAN: Provider = Provider {
    rules: |request| groq_rules(request, 8000),
    ..GROQ
};

fn groq_rules(request: &Request, tokens_a_minute: u64) -> Check {
    if let Some(key) = unknown_key(&request.body, GROQ_KEYS) {
        return Err(Refusal::bad(format!("property '{key}' is unsupported")));
    }
    for (index, message) in request.messages().iter().enumerate() {
        groq_message(index, message)?;
    }
    require!(
        chat::all_images(request) <= GROQ_MAX_IMAGES,
        "Too many images provided. This model supports up to {GROQ_MAX_IMAGES} images"
    );
    chat::tool_list(request)?;
    for tool in schema::tools(request) {
        for node in tool.nodes() {
            require!(
                node.schema.get("required").is_none() || node.property_names().next().is_some(),
                "invalid JSON schema for tool {}, tools[{}].function.parameters: 'required' present but 'properties' is missing",
                tool.name,
                tool.index
            );
        }
    }
    let requested = tokens(request) + output_limit(request).unwrap_or(GROQ_DEFAULT_OUTPUT_LIMIT);
    if requested > tokens_a_minute {
        let message = format!(
            "Request too large for model `{}` in organization `org_1` service tier `on_demand` on tokens per minute \
             (TPM): Limit {tokens_a_minute}, Requested {requested}, please reduce your message size and try again.",
            string(&request.body["model"])
        );
        return Err(Refusal::new(413, message).code("rate_limit_exceeded"));
    }
    Ok(())
}

fn groq_message(index: usize, message: &Value) -> Check {
    let role = string(&message["role"]);
    let known = match role {
        "assistant" => "role content name reasoning tool_calls",
        "tool" => "role content tool_call_id",
        _ => "role content name",
    };
    let in_call = || {
        chat::calls(message)
            .iter()
            .find_map(|call| unknown_key(call, "id type function"))
    };
    if let Some(key) = unknown_key(message, known).or_else(in_call) {
        return Err(Refusal::bad(format!(
            "'messages.{index}' : for 'role:{role}' the following must be satisfied[('messages.{index}' : property \
             '{key}' is unsupported)]"
        )));
    }
    require!(
        role == "user" || chat::images(message) == 0,
        "messages[{index}].content must be a string"
    );
    Ok(())
}

/// With Anthropic behind it. Sources: the SDK (PyPI's openrouter 1.3), OpenRouterTeam/ai-sdk-provider,
/// agno-agi/agno 8794 and charmbracelet/crush 279.
pub const OPENROUTER: Provider = Provider {
    base_path: "/api/v1",
    model: "anthropic/claude-sonnet-5.6",
    bad_key: Some((401, "User not found.")),
    rules: |request| upstream_rules(request).map_err(|refusal| refusal.code(FROM_UPSTREAM)),
    error_body: openrouter_error,
    sent_back: Some(quirks::OPENROUTER_SIGNATURE),
    quirks: &[
        quirks::processing_comment,
        quirks::reasoning_key,
        quirks::reasoning_details,
        quirks::finish_twice,
    ],
    ..Provider::COMPATIBLE
};

/// While it is down, only the endpoints that take no tools are left. Source: Kilo-Org/kilocode 9006.
pub const OPENROUTER_LOSING_TOOLS: Provider = Provider {
    outage: |request| match request.tools().first() {
        Some(tool) => Err(Refusal::new(
            404,
            format!("No endpoints found that support tool use. Try disabling \"{tool}\"."),
        )),
        None => Ok(()),
    },
    ..OPENROUTER
};

const FROM_UPSTREAM: &str = "upstream";

fn openrouter_error(refusal: &Refusal) -> Value {
    if refusal.code != Some(FROM_UPSTREAM) {
        return json!({"error": {"code": refusal.status, "message": refusal.message}});
    }
    let raw = (anthropic::ANTHROPIC.error_body)(refusal).to_string();
    let metadata = json!({"raw": raw, "provider_name": "Anthropic"});
    json!({"error": {"code": refusal.status, "message": "Provider returned error", "metadata": metadata}})
}

fn upstream_rules(request: &Request) -> Check {
    anthropic::tools(request)?;
    for (index, message) in chat::with_role(request, "assistant") {
        // The fragments of a stream are valid only when they are joined again.
        for detail in items(&message["reasoning_details"]) {
            require!(
                detail["text"] == THOUGHT && detail["signature"] == quirks::OPENROUTER_SIGNATURE,
                "messages.{index}.content.0: Invalid `signature` in `thinking` block"
            );
        }
        require!(
            chat::calls(message)
                .iter()
                .all(|call| is_name(string(&call["id"]), usize::MAX)),
            "messages.{index}.content.0.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
        );
    }
    chat::pairing(request)
}
