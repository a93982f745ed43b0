//! Sends one request to a model, through the host's proxy.

mod anthropic;
mod chat;
mod ollama;
mod receive;
mod request;
mod responses;
mod split_characters;

/// The reader of each API's answers. They are public so that the fuzzer can reach them.
pub mod streams {
    pub use super::{
        anthropic::Stream as Anthropic, chat::Stream as Chat, ollama::Stream as Ollama,
        request::Decoder, responses::Stream as Responses,
    };
}

use reqwest::{RequestBuilder, header::CONTENT_TYPE};
use serde::Serialize;

pub use self::request::{Reply, Request, Search, StopReason};
use self::{receive::receive, request::Decoder};
use super::learnt::identity;
use crate::{
    agent::{engine::TurnContext, exact, output::TurnOutput},
    wire::{
        Api,
        cause::Cause,
        fault::Fault,
        markup::{has_unopened_reasoning, without_reasoning},
    },
};

/// While the answer comes, drafts of the reply are reported if `output` is given.
pub async fn send(
    request: &Request,
    context: &mut TurnContext<'_>,
    output: Option<&TurnOutput>,
) -> Result<Reply, Fault> {
    let post = |path: &str| {
        context
            .gateway
            .post(&format!("models/{}/{path}", request.model.id))
    };
    match request.model.api {
        Api::Anthropic => {
            let http = post("v1/messages").header("anthropic-version", "2023-06-01");
            let http = with_body(http, &anthropic::Body::new(request));
            exchange::<anthropic::Stream>(http, request, context, output).await
        }
        Api::OpenaiResponses => {
            let http = with_body(post("responses"), &responses::Body::new(request));
            exchange::<responses::Stream>(http, request, context, output).await
        }
        Api::Openai => {
            let messages = chat::alternate(&request.messages);
            let http = with_body(
                post("chat/completions"),
                &chat::Body::new(request, &messages),
            );
            exchange::<chat::Stream>(http, request, context, output).await
        }
        Api::Ollama => {
            let messages = chat::alternate(&request.messages);
            let http = with_body(post("api/chat"), &ollama::Body::new(request, &messages));
            exchange::<ollama::Stream>(http, request, context, output).await
        }
    }
}

fn with_body(http: RequestBuilder, body: &impl Serialize) -> RequestBuilder {
    http.header(CONTENT_TYPE, "application/json")
        .body(exact::to_string(body))
}

/// The inner error is the server's refusal of this very request. The outer one is any other fault.
pub async fn send_unless_refused(
    request: &Request,
    context: &mut TurnContext<'_>,
) -> Result<Result<Reply, Fault>, Fault> {
    match send(request, context, None).await {
        Err(fault)
            if fault.cause.is_outage()
                || fault.cause.is_temporary()
                || fault.cause == Cause::RefusedByHost =>
        {
            Err(fault)
        }
        result => Ok(result),
    }
}

async fn exchange<D: Decoder + Default>(
    http: RequestBuilder,
    request: &Request,
    context: &mut TurnContext<'_>,
    output: Option<&TurnOutput>,
) -> Result<Reply, Fault> {
    let mut decoder = D::default();
    let tokens = receive(http, request, &mut decoder, &mut context.reporter, output).await?;
    let mut reply = decoder.into_reply(request.view.clone().unwrap_or_default())?;
    reply.had_unopened_reasoning = has_unopened_reasoning(&reply.answer.text);
    let is_cut_in_reasoning = reply.stop_reason == StopReason::Length
        && request.learnt.has_unopened_reasoning
        && !reply.had_unopened_reasoning;
    let answer = &mut reply.answer;
    if is_cut_in_reasoning {
        answer.text.clear();
    }
    answer.text = without_reasoning(&answer.text);
    answer.author = identity(&request.model);
    answer.tokens = tokens.total().try_into().unwrap_or(usize::MAX);
    answer
        .bound
        .take_if(|bound| request.view.is_none() || bound.parts.is_empty());
    Ok(reply)
}
