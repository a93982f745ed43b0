//! Ollama's own chat API. Unlike its OpenAI endpoint, it lets a request set the context size.
//! Without that, Ollama silently drops the start of a long prompt.

use serde_json::{Value, json};

use super::{
    openai,
    request::{Reply, Request},
};
use crate::agent::builtin::conversation::{Call, CallResult, Content, Message};

pub fn request_body(request: &Request) -> Value {
    let messages = request.messages.iter().flat_map(encode_message);
    let mut body = openai::common_body(request, messages);
    body["options"] = json!({
        "num_ctx": request.model.context_tokens,
        "num_predict": request.model.reserved_output_tokens(),
    });
    body
}

fn encode_message(message: &Message) -> Vec<Value> {
    match message {
        Message::User(content) | Message::Steer(content) => {
            vec![with_content(json!({"role": "user"}), content)]
        }
        Message::Assistant(answer) => {
            vec![openai::encode_answer(answer, Call::arguments_as_object)]
        }
        Message::Results { results } => results.iter().map(encode_result).collect(),
    }
}

fn encode_result(result: &CallResult) -> Value {
    let message = json!({"role": "tool", "tool_name": result.name, "tool_call_id": result.id});
    with_content(message, &result.content)
}

fn with_content(mut message: Value, content: &Content) -> Value {
    message["content"] = content.text.as_str().into();
    if !content.images.is_empty() {
        message["images"] = content.images.iter().map(|image| &*image.base64).collect();
    }
    message
}

pub fn parse_reply(body: &Value) -> Option<Reply> {
    openai::parse_message(&body["message"], &body["done_reason"])
}
