//! Ollama's own chat API. Unlike its OpenAI endpoint, it lets a request set the context size;
//! without that, Ollama silently drops the start of a long prompt.

use serde_json::{Value, json};

use super::{Reply, Request, count, openai};
use crate::agent::builtin::conversation::{Call, Content, Message};

pub fn body(request: &Request) -> Value {
    let mut body = openai::frame(request, request.messages.iter().flat_map(messages));
    body["options"] = json!({"num_ctx": request.model.context_tokens, "num_predict": request.model.max_output_tokens});
    body
}

fn messages(message: &Message) -> Vec<Value> {
    match message {
        Message::User(content) => vec![with(json!({"role": "user"}), content)],
        Message::Assistant(answer) => vec![openai::assistant(answer, Call::input)],
        Message::Results { results } => (results.iter())
            .map(|r| {
                with(
                    json!({"role": "tool", "tool_name": r.name, "tool_call_id": r.id}),
                    &r.content,
                )
            })
            .collect(),
    }
}

fn with(mut message: Value, content: &Content) -> Value {
    message["content"] = content.text.as_str().into();
    if !content.images.is_empty() {
        message["images"] = content.images.iter().map(|image| &*image.base64).collect();
    }
    message
}

pub fn parse(body: &Value) -> Option<Reply> {
    openai::reply(
        &body["message"],
        &body["done_reason"],
        count(body, &["prompt_eval_count", "eval_count"]),
    )
}
