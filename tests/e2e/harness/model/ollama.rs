//! Answers as Ollama's own API has them.

use serde_json::{Value, json};

use super::{
    Answer, Request,
    stream::{Frame, id, pieces, text_frames},
};

/// What `/api/show` says of any model.
pub fn show() -> Value {
    json!({
        "capabilities": ["completion", "tools", "thinking", "vision"],
        "details": {"format": "gguf", "family": "llama"},
        "model_info": {"general.architecture": "llama", "llama.context_length": 262_144},
    })
}

fn calls(answer: &Answer) -> Vec<Value> {
    let call = |(index, (name, arguments)): (usize, &(String, Value))| json!({"id": id("call"), "function": {"index": index, "name": name, "arguments": arguments}});
    answer.calls.iter().enumerate().map(call).collect()
}

/// A line whose message has `value` at `key`.
fn line(request: &Request, key: &str, value: Value) -> Value {
    let mut message = json!({"role": "assistant", "content": ""});
    message[key] = value;
    json!({"model": request.body["model"], "created_at": "2027-01-01T00:00:00Z", "message": message, "done": false})
}

fn last_line(answer: &Answer, request: &Request, content: &str) -> Value {
    let mut last = line(request, "content", content.into());
    last["done"] = true.into();
    last["done_reason"] = answer.stop_reason("stop", "stop", "length").into();
    last["prompt_eval_count"] = answer.usage.input.into();
    last["eval_count"] = answer.usage.output.into();
    if answer.usage.cached > 0 {
        last["prompt_eval_cached_count"] = answer.usage.cached.into();
    }
    last
}

pub fn whole(answer: &Answer, request: &Request) -> Value {
    let mut whole = last_line(answer, request, &answer.text);
    if let Some(thinking) = &answer.reasoning {
        whole["message"]["thinking"] = thinking.as_str().into();
    }
    if !answer.calls.is_empty() {
        whole["message"]["tool_calls"] = calls(answer).into();
    }
    whole
}

pub fn stream(answer: &Answer, request: &Request) -> Vec<Frame> {
    let mut frames = Vec::new();
    for piece in pieces(answer.reasoning.as_deref().unwrap_or_default()) {
        frames.push(Frame::Event(line(request, "thinking", piece.into())));
    }
    frames.extend(text_frames(answer, |piece| {
        line(request, "content", piece.into())
    }));
    // Ollama holds a call back until it is whole.
    for call in calls(answer) {
        frames.push(Frame::Event(line(request, "tool_calls", json!([call]))));
    }
    frames.push(Frame::Event(match &answer.error_in_stream {
        Some(error) => json!({"error": error}),
        None => last_line(answer, request, ""),
    }));
    frames
}
