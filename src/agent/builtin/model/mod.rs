//! Sends one request to the model, through the host's proxy, with retries.

mod anthropic;
mod error;
mod ollama;
mod openai;
mod request;

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::Value;
use tokio::time::Instant;

pub use self::{
    error::ModelError,
    request::{Activity, Reply, Request, StopReason},
};
use crate::{
    agent::{engine::TurnContext, gateway::Gateway},
    wire::{Api, usage::ReportedUsage},
};

const MAX_RETRIES: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_millis(200);

/// Answers are not streamed, because a chat gets a reply only when it is whole.
pub async fn send(
    request: &Request<'_>,
    context: &mut TurnContext<'_>,
) -> Result<Reply, ModelError> {
    let api = request.model.api;
    let body = match api {
        Api::Anthropic => anthropic::request_body(request),
        Api::Openai | Api::OpenaiResponses => openai::request_body(request),
        Api::Ollama => ollama::request_body(request),
    };
    let mut retries = 0;
    loop {
        let error = match send_once(context.gateway, api, &body).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        let time_left = context.deadline.saturating_duration_since(Instant::now());
        let Some(delay) = retry_delay(&error, retries, time_left) else {
            return Err(error);
        };
        let seconds = delay.as_secs_f64();
        let note = format!("Asking again in {seconds:.1} s, because {error}");
        context.reporter.note(&note).await;
        tokio::time::sleep(delay).await;
        retries += 1;
    }
}

/// How long to wait before the next try, or `None` to give up.
fn retry_delay(error: &ModelError, retries: u32, time_left: Duration) -> Option<Duration> {
    if retries >= MAX_RETRIES || !error.is_temporary() {
        return None;
    }
    let backoff = FIRST_BACKOFF * 2u32.pow(retries);
    let delay = backoff.max(error.retry_after);
    (delay < time_left).then_some(delay)
}

async fn send_once(gateway: &Gateway, api: Api, body: &Value) -> Result<Reply, ModelError> {
    let response = endpoint(gateway, api)
        .json(body)
        .send()
        .await
        .map_err(|_| ModelError::transport("the connection broke"))?;
    let status = response.status();
    let headers = response.headers().clone();
    let text = response
        .text()
        .await
        .map_err(|_| ModelError::transport("the response broke off"))?;

    if status.is_success()
        && let Some(reply) = parse_reply(api, &text)
    {
        return Ok(reply);
    }
    Err(ModelError::from_response(status, &headers, &text))
}

fn endpoint(gateway: &Gateway, api: Api) -> RequestBuilder {
    match api {
        Api::Anthropic => gateway
            .post("model/v1/messages")
            .header("anthropic-version", "2023-06-01"),
        Api::Openai | Api::OpenaiResponses => gateway.post("model/chat/completions"),
        Api::Ollama => gateway.post("model/api/chat"),
    }
}

fn parse_reply(api: Api, text: &str) -> Option<Reply> {
    let body: Value = serde_json::from_str(text).ok()?;
    let mut reply = match api {
        Api::Anthropic => anthropic::parse_reply(&body),
        Api::Openai | Api::OpenaiResponses => openai::parse_reply(&body),
        Api::Ollama => ollama::parse_reply(&body),
    }?;
    let tokens = ReportedUsage::read(&body).tokens();
    reply.answer.tokens = tokens.total().try_into().unwrap_or(usize::MAX);
    Some(reply)
}
