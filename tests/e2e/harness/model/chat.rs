//! Answers as Chat Completions has them.

use serde_json::{Value, json};

use super::{
    Answer, Request,
    stream::{DONE, Frame, argument_pieces, id, pieces, text_frames},
};

fn call(name: &str, arguments: &str) -> Value {
    json!({"id": id("call"), "type": "function", "function": {"name": name, "arguments": arguments}})
}

fn usage(answer: &Answer) -> Value {
    let usage = answer.usage;
    json!({
        "prompt_tokens": usage.input, "completion_tokens": usage.output, "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
    })
}

fn finish_reason(answer: &Answer) -> &'static str {
    answer.stop_reason("stop", "tool_calls", "length")
}

pub fn whole(answer: &Answer, request: &Request) -> Value {
    let mut message = json!({"role": "assistant", "content": answer.text});
    if let Some(reasoning) = &answer.reasoning {
        message["reasoning_content"] = reasoning.as_str().into();
    }
    if !answer.calls.is_empty() {
        let calls = answer.calls.iter();
        message["tool_calls"] = calls
            .map(|(name, arguments)| call(name, &arguments.to_string()))
            .collect();
    }
    json!({
        "id": id("chatcmpl"), "object": "chat.completion", "created": 0, "model": request.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason(answer)}], "usage": usage(answer),
    })
}

pub fn stream(answer: &Answer, request: &Request) -> Vec<Frame> {
    let id = id("chatcmpl");
    let chunk = |choices: Value| json!({"id": id, "object": "chat.completion.chunk", "created": 0, "model": request.body["model"], "choices": choices});
    let delta = |delta: Value| chunk(json!([{"index": 0, "delta": delta, "finish_reason": null}]));
    let mut frames = vec![Frame::Event(delta(
        json!({"role": "assistant", "content": ""}),
    ))];
    for piece in pieces(answer.reasoning.as_deref().unwrap_or_default()) {
        frames.push(Frame::Event(delta(json!({"reasoning_content": piece}))));
    }
    frames.extend(text_frames(answer, |piece| {
        delta(json!({"content": piece}))
    }));
    for (index, (name, arguments)) in answer.calls.iter().enumerate() {
        let rest = argument_pieces(&arguments.to_string()).into_iter();
        let rest = rest.map(|piece| json!({"function": {"arguments": piece}}));
        for mut part in [call(name, "")].into_iter().chain(rest) {
            part["index"] = index.into();
            frames.push(Frame::Event(delta(json!({"tool_calls": [part]}))));
        }
    }
    if let Some(error) = &answer.error_in_stream {
        frames.push(Frame::Event(
            json!({"error": {"message": error, "type": "server_error", "code": 500}}),
        ));
        return frames;
    }
    let finish = chunk(json!([{"index": 0, "delta": {}, "finish_reason": finish_reason(answer)}]));
    let mut last = chunk(json!([]));
    last["usage"] = usage(answer);
    frames.extend([Frame::Event(finish), Frame::Event(last), DONE]);
    frames
}
