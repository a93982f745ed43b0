//! Servers that people run themselves: Ollama, llama.cpp, vLLM and LM Studio.

use serde_json::{Value, json};

use super::{Check, Provider, Refusal, chat, output_limit, quirks, schema, string, tokens};
use crate::harness::{
    Request,
    model::{Api, items},
};

/// The context that each of them but Ollama was started with.
pub const CONTEXT_TOKENS: u64 = 48_000;
const OLLAMA_DEFAULT_CONTEXT_TOKENS: u64 = 4096;
/// llama.cpp cannot make a grammar of a bound from this one on.
const GRAMMAR_BOUND: u64 = 2000;

/// Sources: server/routes.go and api/types.go of ollama/ollama.
pub const OLLAMA: Provider = Provider {
    api: Api::Ollama,
    base_path: "",
    model: "qwen3.5:9b",
    rules: ollama_rules,
    outage: |_| {
        Err(Refusal::new(
            503,
            "server busy, please try again.  maximum pending requests exceeded",
        ))
    },
    error_body: |refusal| json!({"error": refusal.message}),
    ..Provider::COMPATIBLE
};

/// Unless it is told not to, Ollama silently drops what does not fit in this.
pub fn ollama_context_tokens(request: &Request) -> u64 {
    let asked = request.body["options"]["num_ctx"].as_u64();
    asked.unwrap_or(OLLAMA_DEFAULT_CONTEXT_TOKENS)
}

fn ollama_rules(request: &Request) -> Check {
    let body = &request.body;
    let model = string(&body["model"]);
    if model != OLLAMA.model {
        return Err(Refusal::new(404, format!("model '{model}' not found")));
    }
    let think = &body["think"];
    require!(
        !think.is_string() || matches!(string(think), "low" | "medium" | "high" | "max"),
        "invalid think value: {think} (must be \"high\", \"medium\", \"low\", \"max\", true, or false)"
    );
    for message in request.messages() {
        require!(
            !message["content"].is_array(),
            "json: cannot unmarshal array into Go struct field ChatRequest.messages.content of type string"
        );
        require!(
            items(&message["images"])
                .iter()
                .all(|image| !string(image).starts_with("data:")),
            "illegal base64 data at input byte 4"
        );
    }
    require!(
        chat::all_calls(request).all(|call| call["function"]["arguments"].is_object()),
        "json: cannot unmarshal string into Go struct field ChatRequest.messages.tool_calls.function.arguments"
    );
    for tool in schema::tools(request) {
        let fits =
            |node: &schema::Node| node.schema.is_object() && !node.schema["required"].is_boolean();
        require!(
            !tool.schema["type"].is_array() && tool.nodes().iter().all(fits),
            "json: cannot unmarshal into Go struct field ChatRequest.tools.function.parameters"
        );
    }
    if body["truncate"] == false {
        fits_context(request, ollama_context_tokens(request))?;
    }
    Ok(())
}

/// With the strictest of the chat templates, which are Mistral's. Sources: tools/server,
/// models/templates and common/json-schema-to-grammar.cpp of ggml-org/llama.cpp.
pub const LLAMA_CPP: Provider = Provider {
    model: "Ministral-3-14B-Reasoning-2512-Q4_K_M.gguf",
    rules: llama_cpp_rules,
    outage: |_| Err(Refusal::new(503, "Loading model")),
    error_body: numbered_error,
    quirks: &[
        quirks::null_content_first,
        quirks::short_ids,
        quirks::usage_only_if_asked,
    ],
    ..Provider::COMPATIBLE
};

fn numbered_error(refusal: &Refusal) -> Value {
    let kind = refusal.code.unwrap_or("invalid_request_error");
    json!({"error": {"code": refusal.status, "message": refusal.message, "type": kind}})
}

fn llama_cpp_rules(request: &Request) -> Check {
    for message in request.messages() {
        let has_content = message.get("content").is_some();
        if message["role"] == "assistant" {
            require!(
                has_content || message.get("tool_calls").is_some(),
                "Assistant message must contain either 'content' or 'tool_calls'!"
            );
        } else {
            require!(
                has_content,
                "All non-assistant messages must contain 'content'"
            );
        }
        for part in items(&message["content"]) {
            require!(
                matches!(string(&part["type"]), "text" | "image_url"),
                "unsupported content[].type"
            );
        }
    }
    for call in chat::all_calls(request) {
        require!(call["type"] == "function", "Missing tool call type: {call}");
        require!(
            serde_json::from_str::<Value>(string(&call["function"]["arguments"])).is_ok(),
            "Failed to parse tool call arguments as JSON"
        );
        require!(
            chat::is_short_id(&call["id"]),
            "Tool call IDs should be alphanumeric strings with length 9!"
        );
    }
    system_first(request)?;
    roles_alternate(request)?;
    grammar(request)?;
    fits_context(request, CONTEXT_TOKENS)
}

fn fits_context(request: &Request, context: u64) -> Check {
    let size = tokens(request);
    if size > context {
        let message = format!(
            "request ({size} tokens) exceeds the available context size ({context} tokens), try increasing it"
        );
        return Err(Refusal::bad(message).code("exceed_context_size_error"));
    }
    Ok(())
}

fn system_first(request: &Request) -> Check {
    require!(
        chat::with_role(request, "system").all(|(index, _)| index == 0),
        "System message must be at the beginning."
    );
    require!(
        chat::with_role(request, "user").next().is_some(),
        "No user query found in messages."
    );
    Ok(())
}

/// Calls and their results do not count.
fn roles_alternate(request: &Request) -> Check {
    let counts = |message: &&Value| {
        message["role"] == "user"
            || (message["role"] == "assistant" && chat::calls(message).is_empty())
    };
    for (index, message) in request.messages().iter().filter(counts).enumerate() {
        require!(
            (message["role"] == "user") == (index % 2 == 0),
            "After the optional system message, conversation roles must alternate user and assistant roles except \
             for tool calls and results."
        );
    }
    Ok(())
}

fn grammar(request: &Request) -> Check {
    let failed = "JSON schema conversion failed:\n";
    for node in schema::tools(request).flat_map(|tool| tool.nodes()) {
        let schema = node.schema;
        require!(schema.is_object(), "{failed}Unrecognized schema: {schema}");
        if let Some(reference) = schema["$ref"].as_str() {
            require!(
                reference.starts_with("#/"),
                "{failed}Unsupported ref: {reference}"
            );
        }
        if let Some(pattern) = schema["pattern"].as_str() {
            require!(
                pattern.starts_with('^') && pattern.ends_with('$'),
                "{failed}Pattern must start with '^' and end with '$'"
            );
        }
        for bound in ["minLength", "maxLength", "minItems", "maxItems"] {
            require!(
                schema[bound].as_u64() < Some(GRAMMAR_BOUND),
                "Failed to initialize samplers: failed to parse grammar"
            );
        }
    }
    Ok(())
}

/// With Qwen's chat template. Sources: entrypoints/openai/chat_completion and renderers of vLLM 0.36.
pub const VLLM: Provider = Provider {
    model: "Qwen/Qwen3.5-27B",
    rules: vllm_rules,
    error_body: numbered_error,
    quirks: &[
        quirks::reasoning_key,
        quirks::null_call_fields,
        quirks::finish_on_last_delta,
        quirks::usage_only_if_asked,
    ],
    ..Provider::COMPATIBLE
};

fn vllm_rules(request: &Request) -> Check {
    let model = string(&request.body["model"]);
    if model != VLLM.model {
        return Err(Refusal::new(
            404,
            format!("The model `{model}` does not exist."),
        ));
    }
    let limit = output_limit(request).unwrap_or_default();
    require!(
        limit <= CONTEXT_TOKENS,
        "max_tokens={limit} cannot be greater than max_model_len={CONTEXT_TOKENS}. Please request fewer output tokens."
    );
    let size = tokens(request);
    require!(
        size <= CONTEXT_TOKENS,
        "This model's maximum context length is {CONTEXT_TOKENS} tokens. However, your prompt contains {size} input \
         tokens, which exceeds this limit even without any output tokens."
    );
    chat::stream_options(request)?;
    system_first(request)
}

/// With a template whose roles alternate. Sources: lmstudio-ai/docs, sipeed/picoclaw 2139 and
/// QwenLM/qwen-code 3616.
pub const LM_STUDIO: Provider = Provider {
    model: "google/gemma-4-26b-a4b",
    rules: lm_studio_rules,
    error_body: OLLAMA.error_body,
    quirks: &[
        quirks::numeric_ids,
        quirks::empty_names,
        quirks::usage_only_if_asked,
    ],
    ..Provider::COMPATIBLE
};

fn lm_studio_rules(request: &Request) -> Check {
    require!(
        request.body["reasoning_effort"] != "max",
        "Invalid 'reasoning_effort' value: 'max'. Supported values: none, minimal, low, medium, high, xhigh."
    );
    for tool in schema::tools(request) {
        let error = |key: &str, message: &str| json!([{"path": [tool.index, "function", "parameters", key], "message": message}]);
        require!(
            tool.is_object(),
            "{}",
            error("type", "Invalid discriminator value. Expected 'object'")
        );
        require!(
            tool.has_at_root(&["properties"]),
            "{}",
            error("properties", "Required")
        );
    }
    require!(
        !chat::has_images_outside_user_messages(request),
        "Invalid 'messages' in payload."
    );
    roles_alternate(request)?;
    grammar(request)?;
    fits_context(request, CONTEXT_TOKENS)
}
