//! Sends a model's server the smallest request that shows whether the key and the model are good.

use anyhow::{Result, anyhow};
use hyper::{Method, StatusCode};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::{config::desired::Model, policy::model_request::merge, proxy::provider, wire::Api};

/// The lowest limit that OpenAI's Responses API accepts.
const OUTPUT_TOKENS: u32 = 16;
const PROMPT: &str = "Say OK.";

/// Ollama's description of a model lists all of its tensors.
const MAX_REPLY_BYTES: usize = 4 << 20;

pub struct Reply {
    pub status: StatusCode,
    pub body: String,
}

/// It has no deadline of its own.
pub async fn ask(model: &Model) -> Result<Reply> {
    let client = provider::client_for(model).map_err(|error| anyhow!(error))?;
    let name = &model.for_sandbox.name;
    let post = async |path, body: Value| {
        send(request(&client, model, Method::POST, path)?.json(&body)).await
    };

    if model.for_sandbox.oauth {
        // Only Claude Code may run a model with such a token, so the model is only looked up.
        let lookup = request(&client, model, Method::GET, &format!("v1/models/{name}"))?;
        return send(lookup.header("anthropic-beta", "oauth-2025-04-20")).await;
    }
    match model.for_sandbox.api {
        Api::Anthropic => post("v1/messages", body(model, "max_tokens")).await,
        Api::OpenaiResponses => post("responses", body(model, "max_output_tokens")).await,
        Api::Openai => {
            // Most servers take only the first name for the limit, and a few only the second.
            let reply = post("chat/completions", body(model, "max_tokens")).await?;
            if reply.status.is_client_error() && reply.body.contains("max_completion_tokens") {
                return post("chat/completions", body(model, "max_completion_tokens")).await;
            }
            Ok(reply)
        }
        // A chat would make Ollama load the model.
        Api::Ollama => post("api/show", json!({"model": name})).await,
    }
}

/// A request for a few tokens, with the model's `effort` and `extra`.
fn body(model: &Model, limit_key: &str) -> Value {
    let api = model.for_sandbox.api;
    let mut body = json!({"model": model.for_sandbox.name, limit_key: OUTPUT_TOKENS});
    let messages = json!([{"role": "user", "content": PROMPT}]);
    if api == Api::OpenaiResponses {
        body["input"] = messages;
        body["store"] = false.into();
    } else {
        body["messages"] = messages;
    }
    if let Some(effort) = model.for_sandbox.effort {
        match api {
            Api::Anthropic => body["output_config"] = json!({"effort": effort}),
            Api::OpenaiResponses => body["reasoning"] = json!({"effort": effort}),
            Api::Openai | Api::Ollama => body["reasoning_effort"] = json!(effort),
        }
    }
    if let Value::Object(fields) = &mut body {
        merge(fields, &model.extra);
    }
    body
}

fn request(client: &Client, model: &Model, method: Method, path: &str) -> Result<RequestBuilder> {
    let request =
        provider::signed_request(client, model, method, path).map_err(|error| anyhow!(error))?;
    Ok(if model.for_sandbox.api == Api::Anthropic {
        request.header("anthropic-version", "2023-06-01")
    } else {
        request
    })
}

async fn send(request: RequestBuilder) -> Result<Reply> {
    let mut response = request.send().await?;
    let mut body = Vec::new();
    while body.len() < MAX_REPLY_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(Reply {
        status: response.status(),
        body: String::from_utf8_lossy(&body).into(),
    })
}
