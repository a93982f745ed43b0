//! Mistral. Sources: the SDK (PyPI's mistralai 3.14), the validator of mistral-common and its issue
//! 169, BerriAI/litellm 17761 and charmbracelet/crush 1590.

use serde_json::{Value, json};

use super::{Check, Provider, Refusal, chat, is_name, quirks, schema, string, unknown_key};
use crate::harness::{Request, model::items};

const KEYS: &str = "model messages temperature top_p max_tokens stream stop random_seed metadata response_format \
    tools tool_choice presence_penalty frequency_penalty n prediction parallel_tool_calls reasoning_effort \
    prompt_mode prompt_cache_key service_tier safe_prompt";
const MAX_IMAGES: usize = 8;

pub const MISTRAL: Provider = Provider {
    model: "mistral-medium-3-5",
    bad_key: Some((401, "Invalid API Key")),
    rules,
    error_body,
    quirks: &[
        quirks::thinking_chunks,
        quirks::short_ids,
        quirks::whole_calls,
        quirks::calls_on_finish,
        quirks::usage_on_finish,
    ],
    ..Provider::COMPATIBLE
};

fn error_body(refusal: &Refusal) -> Value {
    let message = match &refusal.param {
        Some(place) => {
            let location: Vec<_> = place.split('.').collect();
            json!({"detail": [{"type": "extra_forbidden", "loc": location, "msg": refusal.message}]})
        }
        None if refusal.status == 401 => return json!({"detail": refusal.message}),
        None => json!(refusal.message),
    };
    let kind = refusal.code.unwrap_or("invalid_request_error");
    json!({"object": "error", "message": message, "type": kind, "param": null, "code": null})
}

fn known_keys(object: &Value, at: &str, known: &str) -> Check {
    match unknown_key(object, known) {
        Some(key) => {
            Err(Refusal::new(422, "Extra inputs are not permitted").param(format!("{at}.{key}")))
        }
        None => Ok(()),
    }
}

fn rules(request: &Request) -> Check {
    known_keys(&request.body, "body", KEYS)?;
    for (index, message) in chat::with_role(request, "assistant") {
        assistant_message(message, &format!("body.messages.{index}.assistant"))?;
    }
    order(request).map_err(|refusal| refusal.code("invalid_request_message_order"))?;
    require!(
        chat::all_images(request) <= MAX_IMAGES,
        "Total number of images exceeds the maximum allowed of {MAX_IMAGES}."
    );
    for tool in schema::tools(request) {
        require!(
            is_name(tool.name, 64),
            "Function name was {} but must be a-z, A-Z, 0-9, or contain underscores and dashes, with a maximum length of 64.",
            tool.name
        );
        if let Some(error) = tool.metaschema_error() {
            return Err(Refusal::bad(format!("Invalid tool schema: {error}")));
        }
    }
    Ok(())
}

fn assistant_message(message: &Value, at: &str) -> Check {
    known_keys(message, at, "role content tool_calls prefix")?;
    let has_content =
        !string(&message["content"]).is_empty() || !items(&message["content"]).is_empty();
    require!(
        has_content || !chat::calls(message).is_empty(),
        "Assistant message must have either content or tool_calls, but not none."
    );
    for call in chat::calls(message) {
        known_keys(call, &format!("{at}.tool_calls"), "id type function index")?;
        require!(
            chat::is_short_id(&call["id"]),
            "Tool call id was {} but must be a-z, A-Z, 0-9, with a length of 9.",
            string(&call["id"])
        );
    }
    Ok(())
}

fn order(request: &Request) -> Check {
    let roles: Vec<_> = request
        .messages()
        .iter()
        .map(|message| string(&message["role"]))
        .collect();
    for pair in roles.windows(2) {
        require!(
            !matches!(
                pair,
                ["tool", "user"] | ["assistant" | "tool", "system"] | ["user" | "system", "tool"]
            ),
            "Unexpected role '{}' after role '{}'",
            pair[1],
            pair[0]
        );
    }
    let last = roles.last().copied().unwrap_or_default();
    require!(
        matches!(last, "user" | "tool"),
        "Expected last role User or Tool (or Assistant with prefix True) for serving but got {last}"
    );
    require!(
        chat::pairing(request).is_ok(),
        "Not the same number of function calls and responses"
    );
    Ok(())
}
