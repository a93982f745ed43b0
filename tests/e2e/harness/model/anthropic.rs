//! Answers as Anthropic Messages has them.

use serde_json::{Value, json};

use super::{
    Answer, Request, items,
    stream::{Frame, argument_pieces, id, pieces, text_frames},
    text,
};

pub fn whole(answer: &Answer, request: &Request) -> Value {
    let mut blocks = Vec::new();
    if let Some(thinking) = &answer.reasoning {
        blocks.push(
            json!({"type": "thinking", "thinking": thinking, "signature": answer.signature()}),
        );
    }
    if !answer.text.is_empty() {
        blocks.push(json!({"type": "text", "text": answer.text}));
    }
    for (name, input) in &answer.calls {
        blocks.push(json!({"type": "tool_use", "id": id("toolu"), "name": name, "input": input}));
    }
    let usage = answer.usage;
    json!({
        "id": id("msg"), "type": "message", "role": "assistant", "model": request.body["model"], "content": blocks,
        "stop_reason": answer.stop_reason("end_turn", "tool_use", "max_tokens"), "stop_sequence": null,
        "usage": {
            "input_tokens": usage.input.saturating_sub(usage.cached), "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": usage.cached, "output_tokens": usage.output,
        },
    })
}

pub fn stream(answer: &Answer, request: &Request) -> Vec<Frame> {
    let message = whole(answer, request);
    let mut start = message.clone();
    start["content"] = json!([]);
    start["stop_reason"] = Value::Null;
    start["usage"]["output_tokens"] = 1.into();
    let mut frames = vec![
        Frame::Event(json!({"type": "message_start", "message": start})),
        Frame::Event(json!({"type": "ping"})),
    ];
    if answer.text.is_empty() {
        frames.push(Frame::Hold);
    }
    for (index, block) in items(&message["content"]).iter().enumerate() {
        frames.extend(block_frames(answer, index, block));
    }
    let end = match &answer.error_in_stream {
        Some(error) => {
            vec![json!({"type": "error", "error": {"type": "overloaded_error", "message": error}})]
        }
        None => vec![
            json!({
                "type": "message_delta", "delta": {"stop_reason": message["stop_reason"], "stop_sequence": null},
                "usage": {"output_tokens": answer.usage.output},
            }),
            json!({"type": "message_stop"}),
        ],
    };
    frames.extend(end.into_iter().map(Frame::Event));
    frames
}

fn block_frames(answer: &Answer, index: usize, block: &Value) -> Vec<Frame> {
    let delta = |kind: &str, key: &str, piece: &str| json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}});
    let mut empty = block.clone();
    let deltas = if block["type"] == "thinking" {
        empty["thinking"] = "".into();
        empty["signature"] = "".into();
        pieces(&text(&block["thinking"]))
            .iter()
            .map(|piece| delta("thinking_delta", "thinking", piece))
            .chain([delta("signature_delta", "signature", answer.signature())])
            .map(Frame::Event)
            .collect()
    } else if block["type"] == "text" {
        empty["text"] = "".into();
        text_frames(answer, |piece| delta("text_delta", "text", piece))
    } else {
        empty["input"] = json!({});
        // The first piece is always empty, and for a call with no arguments it is the only one.
        let mut json = vec![String::new()];
        if block["input"] != empty["input"] {
            json.extend(argument_pieces(&block["input"].to_string()));
        }
        json.iter()
            .map(|piece| Frame::Event(delta("input_json_delta", "partial_json", piece)))
            .collect()
    };
    let start = json!({"type": "content_block_start", "index": index, "content_block": empty});
    let stop = json!({"type": "content_block_stop", "index": index});
    let mut frames = vec![Frame::Event(start)];
    frames.extend(deltas);
    frames.push(Frame::Event(stop));
    frames
}
