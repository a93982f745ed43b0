//! One question to the model, through the host's proxy, with retries.

mod anthropic;
mod fault;
mod ollama;
mod openai;

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

pub use self::fault::Fault;
use super::conversation::{Answer, Learnt, Message};
use crate::{
    agent::{gateway::Gateway, mcp::Tool},
    wire::{Api, Model},
};

const RETRIES: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_millis(200);

pub struct Request<'a> {
    pub model: &'a Model,
    pub learnt: &'a Learnt,
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [Tool],
}

pub struct Reply {
    pub answer: Answer,
    pub stop: Stop,
    /// The arguments of the searches that the provider ran itself.
    pub searches: Vec<Value>,
}

#[derive(Clone, Copy)]
pub enum Stop {
    Finished,
    Length,
    Declined,
    /// The provider paused its own tool loop, and goes on when asked again.
    Paused,
}

type Parse = fn(&Value) -> Option<Reply>;

pub async fn ask(
    gateway: &Gateway,
    request: &Request<'_>,
    deadline: Instant,
) -> Result<Reply, Fault> {
    // Answers are not streamed: a chat gets a reply only when it is whole.
    let (path, body, parse): (_, _, Parse) = match request.model.api {
        Api::Anthropic => (
            "model/v1/messages",
            anthropic::body(request),
            anthropic::parse,
        ),
        Api::Openai => (
            "model/chat/completions",
            openai::body(request),
            openai::parse,
        ),
        Api::Ollama => ("model/api/chat", ollama::body(request), ollama::parse),
    };
    let mut backoffs = (0..RETRIES).map(|retry| FIRST_BACKOFF * 2u32.pow(retry));
    loop {
        let mut post = gateway.post(path).json(&body);
        if request.model.api == Api::Anthropic {
            post = post.header("anthropic-version", "2023-06-01");
        }
        let fault = match attempt(post, parse).await {
            Ok(reply) => return Ok(reply),
            Err(fault) => fault,
        };
        let wait = backoffs
            .next()
            .map(|backoff| backoff.max(fault.retry_after));
        match wait.filter(|wait| {
            fault.may_pass() && *wait < deadline.saturating_duration_since(Instant::now())
        }) {
            Some(wait) => tokio::time::sleep(wait).await,
            None => return Err(fault),
        }
    }
}

async fn attempt(post: reqwest::RequestBuilder, parse: Parse) -> Result<Reply, Fault> {
    let response = post
        .send()
        .await
        .map_err(|_| Fault::broken("the connection broke"))?;
    let (status, headers) = (response.status(), response.headers().clone());
    let body = response
        .text()
        .await
        .map_err(|_| Fault::broken("the response broke off"))?;
    let reply = serde_json::from_str(&body)
        .ok()
        .filter(|_| status.is_success())
        .and_then(|body| parse(&body));
    reply.ok_or_else(|| Fault::new(status, &headers, &body))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The sum of the token counts under `keys`.
fn count(usage: &Value, keys: &[&str]) -> usize {
    keys.iter()
        .filter_map(|key| u32::try_from(usage[key].as_u64()?).ok())
        .map(|count| count as usize)
        .sum()
}
