//! Answers as OpenAI Responses has them.

use serde_json::{Value, json};

use super::{
    Answer, Request, items,
    stream::{Frame, argument_pieces, id, text_frames},
    text,
};

pub fn whole(answer: &Answer, request: &Request) -> Value {
    let status = answer.stop_reason("completed", "completed", "incomplete");
    let mut output = Vec::new();
    if let Some(reasoning) = &answer.reasoning {
        let summary =
            (!reasoning.is_empty()).then(|| json!({"type": "summary_text", "text": reasoning}));
        output.push(json!({
            "type": "reasoning", "id": id("rs"), "summary": summary.as_slice(), "encrypted_content": answer.signature(),
        }));
    }
    if !answer.text.is_empty() {
        output.push(json!({
            "type": "message", "id": id("msg"), "role": "assistant", "status": status,
            "phase": answer.stop_reason("final_answer", "commentary", "final_answer"),
            "content": [output_text(&answer.text)],
        }));
    }
    for (name, arguments) in &answer.calls {
        output.push(json!({
            "type": "function_call", "id": id("fc"), "call_id": id("call"), "status": status,
            "name": name, "arguments": arguments.to_string(),
        }));
    }
    let usage = answer.usage;
    json!({
        "id": id("resp"), "object": "response", "created_at": 0, "model": request.body["model"], "status": status,
        "error": null, "incomplete_details": answer.hit_output_limit.then(|| json!({"reason": "max_output_tokens"})),
        "output": output, "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
        "usage": {
            "input_tokens": usage.input, "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
            "output_tokens": usage.output, "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input + usage.output,
        },
    })
}

fn output_text(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []})
}

pub fn stream(answer: &Answer, request: &Request) -> Vec<Frame> {
    let response = whole(answer, request);
    let mut start = response.clone();
    start["status"] = "in_progress".into();
    start["output"] = json!([]);
    start["usage"] = Value::Null;
    start["incomplete_details"] = Value::Null;
    let mut frames = vec![
        Frame::Event(json!({"type": "response.created", "response": start})),
        Frame::Event(json!({"type": "response.in_progress", "response": start})),
    ];
    if answer.text.is_empty() {
        frames.push(Frame::Hold);
    }
    for (index, item) in items(&response["output"]).iter().enumerate() {
        frames.extend(item_frames(answer, index, item));
    }
    frames.push(Frame::Event(match &answer.error_in_stream {
        Some(error) => {
            json!({"type": "error", "code": "server_error", "message": error, "param": null})
        }
        None => {
            json!({"type": format!("response.{}", text(&response["status"])), "response": response})
        }
    }));
    for (number, frame) in frames.iter_mut().enumerate() {
        if let Frame::Event(event) = frame {
            event["sequence_number"] = number.into();
        }
    }
    frames
}

fn item_frames(answer: &Answer, index: usize, item: &Value) -> Vec<Frame> {
    let event = |kind: &str, mut fields: Value| {
        fields["type"] = format!("response.{kind}").into();
        fields["output_index"] = index.into();
        fields["item_id"] = item["id"].clone();
        fields
    };
    let mut empty = item.clone();
    let mut frames = Vec::new();
    let frame = |kind, fields| Frame::Event(event(kind, fields));
    if item["type"] == "reasoning" {
        empty["summary"] = json!([]);
        // Only the finished item has the whole of the encrypted content.
        empty["encrypted_content"] = answer.signature()[..4].into();
        for part in items(&item["summary"]) {
            frames.extend([
                frame(
                    "reasoning_summary_part.added",
                    json!({"summary_index": 0, "part": {"type": "summary_text", "text": ""}}),
                ),
                frame(
                    "reasoning_summary_text.delta",
                    json!({"summary_index": 0, "delta": part["text"]}),
                ),
                frame(
                    "reasoning_summary_text.done",
                    json!({"summary_index": 0, "text": part["text"]}),
                ),
                frame(
                    "reasoning_summary_part.done",
                    json!({"summary_index": 0, "part": part}),
                ),
            ]);
        }
    } else if item["type"] == "message" {
        empty["status"] = "in_progress".into();
        empty["content"] = json!([]);
        frames.push(frame(
            "content_part.added",
            json!({"content_index": 0, "part": output_text("")}),
        ));
        frames.extend(text_frames(answer, |piece| {
            event(
                "output_text.delta",
                json!({"content_index": 0, "delta": piece, "logprobs": []}),
            )
        }));
        frames.push(frame(
            "output_text.done",
            json!({"content_index": 0, "text": answer.text, "logprobs": []}),
        ));
        frames.push(frame(
            "content_part.done",
            json!({"content_index": 0, "part": item["content"][0]}),
        ));
    } else {
        empty["status"] = "in_progress".into();
        empty["arguments"] = "".into();
        for piece in argument_pieces(&text(&item["arguments"])) {
            frames.push(frame(
                "function_call_arguments.delta",
                json!({"delta": piece}),
            ));
        }
        frames.push(frame(
            "function_call_arguments.done",
            json!({"arguments": item["arguments"]}),
        ));
    }
    let added = json!({"type": "response.output_item.added", "output_index": index, "item": empty});
    let done = json!({"type": "response.output_item.done", "output_index": index, "item": item});
    frames.insert(0, Frame::Event(added));
    frames.push(Frame::Event(done));
    frames
}
