//! Gemini's compatible endpoint. Sources: Google's page on thought signatures,
//! googleapis/python-genai 2868, zed-industries/zed 44875 and czlonkowski/n8n-mcp 4. Most reports on
//! schemas are about the native API, and are taken to hold here too.

use serde_json::{Value, json};

use super::{Check, Provider, Refusal, chat, quirks, schema, string, unknown_key};
use crate::harness::{Request, model::items};

const KEYS: &str = "model messages max_tokens max_completion_tokens n stop stream stream_options temperature top_p \
    tools tool_choice parallel_tool_calls reasoning_effort response_format extra_body service_tier user";
const SCHEMA_KEYS: &str = "type format title description nullable enum items properties required anyOf default \
    example pattern minimum maximum minItems maxItems minLength maxLength minProperties maxProperties propertyOrdering";
/// Google's stand-in for the signature of a call that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub const GEMINI: Provider = Provider {
    base_path: "/v1beta/openai",
    model: "gemini-3.8-flash",
    bad_key: Some((400, "Please pass a valid API key")),
    rules,
    outage: |_| {
        Err(Refusal::new(
            503,
            "This model is currently experiencing high demand.",
        ))
    },
    error_body: |refusal| {
        let status = if refusal.status == 503 {
            "UNAVAILABLE"
        } else {
            "INVALID_ARGUMENT"
        };
        json!([{"error": {"code": refusal.status, "message": refusal.message, "status": status}}])
    },
    think: |_, _| {},
    sent_back: Some(quirks::GEMINI_SIGNATURE),
    quirks: &[
        quirks::whole_calls,
        quirks::signed_calls_without_index,
        quirks::stop_after_calls,
        quirks::usage_on_every_chunk,
    ],
    ..Provider::COMPATIBLE
};

fn known_keys(object: &Value, at: &str, known: &str) -> Check {
    match unknown_key(object, known) {
        Some(key) => Err(Refusal::bad(format!(
            "Invalid JSON payload received. Unknown name \"{key}\"{at}: Cannot find field."
        ))),
        None => Ok(()),
    }
}

fn rules(request: &Request) -> Check {
    known_keys(&request.body, "", KEYS)?;
    let effort = string(&request.body["reasoning_effort"]);
    require!(
        matches!(effort, "" | "low" | "medium" | "high"),
        "Thinking level {} is not supported for this model. Please retry with other thinking level.",
        effort.to_uppercase()
    );
    for tool in schema::tools(request) {
        for node in tool.nodes() {
            let at = format!(
                "tools[0].function_declarations[{}].parameters.{}",
                tool.index,
                node.path.join(".")
            );
            schema_node(&node, &at)?;
        }
    }
    require!(
        chat::pairing(request).is_ok(),
        "Please ensure that the number of function response parts is equal to the number of function call parts of \
         the function call turn."
    );
    signatures(request)
}

fn schema_node(node: &schema::Node, at: &str) -> Check {
    let schema = node.schema;
    known_keys(schema, &format!(" at '{at}'"), SCHEMA_KEYS)?;
    require!(
        !schema["type"].is_array(),
        "Invalid JSON payload received. Unknown name \"type\" at '{at}': Proto field is not repeating, cannot start list."
    );
    require!(!node.is_array_without_items(), "{at}.items: missing field.");
    for value in items(&schema["enum"]) {
        require!(
            schema["type"] == "string",
            "{at}.enum: only allowed for STRING type"
        );
        require!(!string(value).is_empty(), "{at}.enum[0]: cannot be empty");
    }
    require!(
        schema["properties"].is_null() || schema["type"] == "object",
        "{at}.properties: only allowed for OBJECT type"
    );
    for (index, name) in items(&schema["required"]).iter().enumerate() {
        require!(
            node.property_names().any(|known| name == known),
            "{at}.required[{index}]: property is not defined"
        );
    }
    Ok(())
}

/// In the current turn, the first call of each step must have its signature.
fn signatures(request: &Request) -> Check {
    let turn = request
        .messages()
        .iter()
        .rev()
        .take_while(|message| message["role"] != "user");
    for call in turn.filter_map(|message| chat::calls(message).first()) {
        let signature = string(&call["extra_content"]["google"]["thought_signature"]);
        require!(
            !signature.is_empty(),
            "Function call is missing a thought_signature in functionCall parts. This is required for tools to work correctly."
        );
        require!(
            [quirks::GEMINI_SIGNATURE, NO_SIGNATURE].contains(&signature),
            "Corrupted thought signature."
        );
    }
    Ok(())
}
