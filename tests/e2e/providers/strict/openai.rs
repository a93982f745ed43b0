//! OpenAI's two APIs. Sources: the SDK (PyPI's openai 3.77), the page of deprecations,
//! BerriAI/litellm 34569, NousResearch/hermes-agent 54290 and 102282, and vercel/ai 7543.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Check, Provider, Refusal, chat, output_limit, quirks, schema, string, unknown_key};
use crate::harness::{
    Request,
    model::{Api, items},
};

const RESPONSES_KEYS: &str = "model input instructions include max_output_tokens max_tool_calls metadata \
    parallel_tool_calls prompt_cache_key prompt_cache_options prompt_cache_retention reasoning safety_identifier \
    service_tier store stream stream_options text tool_choice tools truncation user";
const CHAT_KEYS: &str = "model messages max_completion_tokens metadata n parallel_tool_calls prompt_cache_key \
    prompt_cache_options prompt_cache_retention reasoning_effort response_format safety_identifier seed service_tier \
    store stream stream_options tool_choice tools user verbosity";
const RETIRED_MODEL: &str = "gpt-5";
const ENCRYPTED: &str = "gAAAAAB-encrypted-by-openai";
const MIN_OUTPUT_TOKENS: u64 = 16;

pub const RESPONSES: Provider = Provider {
    api: Api::Responses,
    model: "gpt-6.2-sol",
    bad_key: Some((401, "Incorrect API key provided.")),
    rules: responses_rules,
    think: |answer, _| {
        answer.reasoning = Some(String::new());
        answer.signature = Some(ENCRYPTED.into());
    },
    sent_back: Some(ENCRYPTED),
    quirks: &[quirks::keepalive_event],
    ..Provider::COMPATIBLE
};

/// From this model on, tools work here only with no reasoning.
pub const CHAT: Provider = Provider {
    model: "gpt-5.6-sol",
    config: "effort = 'none'",
    bad_key: RESPONSES.bad_key,
    rules: chat_rules,
    think: |_, _| {},
    quirks: &[quirks::usage_only_if_asked],
    ..Provider::COMPATIBLE
};

fn known_keys(object: &Value, at: &str, known: &str) -> Check {
    let Some(key) = unknown_key(object, known) else {
        return Ok(());
    };
    let refusal = Refusal::bad(format!("Unknown parameter: '{at}{key}'."));
    Err(refusal
        .code("unknown_parameter")
        .param(format!("{at}{key}")))
}

fn model_and_tools(request: &Request) -> Check {
    if request.body["model"] == RETIRED_MODEL {
        let message = format!(
            "The model `{RETIRED_MODEL}` has been deprecated, learn more here: https://platform.openai.com/docs/deprecations"
        );
        return Err(Refusal::new(404, message).code("model_not_found"));
    }
    chat::tool_list(request)?;
    let nesting = if request.api() == Api::Chat {
        ".function"
    } else {
        ""
    };
    schema::tools(request).try_for_each(|tool| {
        let param = format!("tools[{}]{nesting}.parameters", tool.index);
        tool_schema(&tool)
            .map_err(|refusal| refusal.code("invalid_function_parameters").param(param))
    })
}

fn tool_schema(tool: &schema::Tool) -> Check {
    let invalid = format!("Invalid schema for function '{}'", tool.name);
    chat::object_at_root(tool)?;
    require!(
        !tool.has_at_root(&["oneOf", "anyOf", "allOf", "enum", "not"]),
        "{invalid}: schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level."
    );
    require!(
        tool.has_at_root(&["properties"]),
        "{invalid}: In context=(), object schema missing properties."
    );
    for node in tool.nodes() {
        require!(
            !node.is_array_without_items(),
            "{invalid}: In context=('{}'), array schema missing items.",
            node.path.join("', '")
        );
    }
    tool.metaschema_error().map_or(Ok(()), |error| {
        Err(Refusal::bad(format!("{invalid}: {error}.")))
    })
}

fn id_length(id: &Value, at: &str, max_length: usize) -> Check {
    let length = string(id).len();
    require!(
        length > 0,
        "Invalid '{at}': empty string. Expected a string with minimum length 1."
    );
    require!(
        length <= max_length,
        "Invalid '{at}': string too long. Expected a string with maximum length {max_length}, but got a string with \
         length {length} instead."
    );
    Ok(())
}

fn responses_rules(request: &Request) -> Check {
    known_keys(&request.body, "", RESPONSES_KEYS)?;
    known_keys(
        &request.body["stream_options"],
        "stream_options.",
        "include_obfuscation",
    )?;
    model_and_tools(request)?;
    for (index, tool) in items(&request.body["tools"]).iter().enumerate() {
        require!(
            tool.get("function").is_none(),
            "Missing required parameter: 'tools[{index}].name'."
        );
    }
    let limit = output_limit(request).unwrap_or(MIN_OUTPUT_TOKENS);
    require!(
        limit >= MIN_OUTPUT_TOKENS,
        "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= {MIN_OUTPUT_TOKENS}, but got {limit} instead."
    );
    let input = request.messages();
    for index in 0..input.len() {
        input_item(input, index)?;
    }
    responses_pairing(input)
}

fn input_item(input: &[Value], index: usize) -> Check {
    let item = &input[index];
    let at = format!("input[{index}]");
    let known = |keys| known_keys(item, &format!("{at}."), keys);
    match string(&item["type"]) {
        "reasoning" => {
            known("type id summary content encrypted_content")?;
            reasoning(item, &at, input.get(index + 1))
        }
        "function_call" => {
            known("type id call_id name namespace arguments status")?;
            require!(
                item["arguments"].is_string(),
                "Invalid type for '{at}.arguments': expected a string."
            );
            id_length(&item["call_id"], &format!("{at}.call_id"), 64)?;
            follows_its_reasoning(input, index)
        }
        "function_call_output" => {
            known("type id call_id name output status")?;
            parts(
                &item["output"],
                &["input_text", "input_image", "input_file"],
            )
        }
        "" | "message" if item["role"] == "assistant" => {
            known("type id role content phase status")?;
            parts(&item["content"], &["output_text", "refusal"])?;
            follows_its_reasoning(input, index)
        }
        "" | "message" => {
            known("type role content status")?;
            parts(
                &item["content"],
                &["input_text", "input_image", "input_file"],
            )
        }
        "web_search_call" => Ok(()),
        other => Err(Refusal::bad(format!("Invalid value: '{other}'.")).param(at)),
    }
}

fn parts(content: &Value, supported: &[&str]) -> Check {
    for part in items(content) {
        let kind = string(&part["type"]);
        require!(
            supported.contains(&kind),
            "Invalid value: '{kind}'. Supported values are: '{}'.",
            supported.join("', '")
        );
    }
    Ok(())
}

fn reasoning(item: &Value, at: &str, next: Option<&Value>) -> Check {
    let id = string(&item["id"]);
    require!(
        item["summary"].is_array(),
        "Missing required parameter: '{at}.summary'."
    );
    require!(
        items(&item["content"]).is_empty(),
        "Invalid '{at}.content': array too long. Expected an array with maximum length 0."
    );
    if item["encrypted_content"].is_null() {
        let message = format!(
            "Item with id '{id}' not found. Items are not persisted when `store` is set to false. Try again with \
             `store` set to true, or remove this item from your input."
        );
        return Err(Refusal::new(404, message));
    }
    if item["encrypted_content"] != ENCRYPTED {
        let message = format!(
            "The encrypted content for item {id} could not be verified. Reason: Encrypted content could not be \
             decrypted or parsed."
        );
        return Err(Refusal::bad(message).code("invalid_encrypted_content"));
    }
    require!(
        next.is_some_and(is_from_model),
        "Item '{id}' of type 'reasoning' was provided without its required following item."
    );
    Ok(())
}

fn is_from_model(item: &Value) -> bool {
    item["role"] == "assistant"
        || matches!(
            string(&item["type"]),
            "reasoning" | "function_call" | "web_search_call"
        )
}

/// An item that keeps its id needs the reasoning that it came with, under that one's id.
fn follows_its_reasoning(input: &[Value], index: usize) -> Check {
    let item = &input[index];
    let mut same_answer = input[..index]
        .iter()
        .rev()
        .take_while(|item| is_from_model(item));
    require!(
        item["id"].is_null()
            || same_answer.any(|item| item["type"] == "reasoning" && item["id"].is_string()),
        "Item '{}' of type '{}' was provided without its required 'reasoning' item.",
        string(&item["id"]),
        string(&item["type"])
    );
    Ok(())
}

fn responses_pairing(input: &[Value]) -> Check {
    let mut open = HashSet::new();
    for item in input {
        let id = string(&item["call_id"]);
        if item["type"] == "function_call" {
            open.insert(id);
        } else if item["type"] == "function_call_output" {
            require!(
                open.remove(id),
                "No tool call found for function call output with call_id {id}."
            );
        }
    }
    require!(
        open.is_empty(),
        "No tool output found for function call {}.",
        Vec::from_iter(open)[0]
    );
    Ok(())
}

fn chat_rules(request: &Request) -> Check {
    let body = &request.body;
    if body.get("max_tokens").is_some() {
        let message = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.";
        return Err(Refusal::bad(message)
            .code("unsupported_parameter")
            .param("max_tokens"));
    }
    known_keys(body, "", CHAT_KEYS)?;
    model_and_tools(request)?;
    if !request.tools().is_empty() && body["reasoning_effort"] != "none" {
        let message = format!(
            "Function tools with reasoning_effort are not supported for {} in /v1/chat/completions. To use function \
             tools, use /v1/responses or set reasoning_effort to 'none'.",
            string(&body["model"])
        );
        return Err(Refusal::bad(message).param("reasoning_effort"));
    }
    require!(
        !chat::has_images_outside_user_messages(request),
        "Image URLs are only allowed for messages with role 'user'."
    );
    for (index, message) in chat::with_role(request, "assistant") {
        let at = format!("messages[{index}].tool_calls");
        require!(
            message["tool_calls"] != json!([]),
            "Invalid '{at}': empty array. Expected an array with minimum length 1."
        );
        for (position, call) in chat::calls(message).iter().enumerate() {
            id_length(&call["id"], &format!("{at}[{position}].id"), 40)?;
        }
    }
    chat::stream_options(request)?;
    chat::pairing(request)
}
