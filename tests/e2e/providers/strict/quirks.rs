//! The ways in which real servers' streams differ from the usual one. Each provider lists its own.
//!
//! The usual stream of Chat Completions has the role, reasoning, text, calls in pieces, a chunk with
//! the finish reason, a chunk with the usage, and `[DONE]`.

use serde_json::{Value, json};

use super::string;
use crate::harness::{
    Request,
    model::{Frame, next_number},
};

pub const OPENROUTER_SIGNATURE: &str = "EqQBsigned-behind-openrouter";
pub const GEMINI_SIGNATURE: &str = "CiQBsigned-by-gemini";

const DELTA: &str = "/choices/0/delta";
const CALL: &str = "/choices/0/delta/tool_calls/0";
const FINISH: &str = "/choices/0/finish_reason";

type Frames = Vec<Frame>;

/// The value at `pointer` in each event that has one.
fn each<'a>(
    frames: &'a mut Frames,
    pointer: &'a str,
) -> impl DoubleEndedIterator<Item = &'a mut Value> {
    frames.iter_mut().filter_map(move |frame| match frame {
        Frame::Event(event) => event.pointer_mut(pointer).filter(|value| !value.is_null()),
        _ => None,
    })
}

/// The first event that has a value at `pointer`.
fn first<'a>(frames: &'a mut Frames, pointer: &str) -> Option<&'a mut Value> {
    each(frames, "").find(|event| has(event, pointer))
}

fn has(event: &Value, pointer: &str) -> bool {
    event.pointer(pointer).is_some_and(|value| !value.is_null())
}

/// Takes out the events that `matches` holds for.
fn remove(frames: &mut Frames, matches: impl Fn(&Value) -> bool) -> Vec<Value> {
    let mut removed = Vec::new();
    frames.retain_mut(|frame| match frame {
        Frame::Event(event) if matches(event) => {
            removed.push(event.take());
            false
        }
        _ => true,
    });
    removed
}

fn remove_usage_chunk(frames: &mut Frames) -> Option<Value> {
    let mut chunk = remove(frames, |event| event["choices"] == json!([])).pop()?;
    Some(chunk["usage"].take())
}

fn take_key(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.shift_remove(key)
}

pub fn keepalive_event(frames: &mut Frames, _: &Request) {
    frames.insert(
        2,
        Frame::Event(json!({"type": "keepalive", "sequence_number": 2})),
    );
}

pub fn keepalive_comment(frames: &mut Frames, _: &Request) {
    frames.insert(0, Frame::Line(": keep-alive"));
}

pub fn processing_comment(frames: &mut Frames, _: &Request) {
    frames.insert(0, Frame::Line(": OPENROUTER PROCESSING"));
}

pub fn null_content_first(frames: &mut Frames, _: &Request) {
    if let Some(delta) = each(frames, DELTA).next() {
        delta["content"] = Value::Null;
    }
}

/// `reasoning` in place of `reasoning_content`.
pub fn reasoning_key(frames: &mut Frames, _: &Request) {
    for delta in each(frames, DELTA) {
        if let Some(piece) = take_key(delta, "reasoning_content") {
            delta["reasoning"] = piece;
        }
    }
}

/// Each piece of reasoning comes a second time as a detail. The signature comes last, with no text.
pub fn reasoning_details(frames: &mut Frames, _: &Request) {
    let details = |key: &str, value: &str| json!([{"type": "reasoning.text", key: value, "format": "anthropic-claude-v1", "index": 0}]);
    for delta in each(frames, DELTA).filter(|delta| delta["reasoning"].is_string()) {
        delta["reasoning_details"] = details("text", string(&delta["reasoning"]));
    }
    if let Some(delta) = each(frames, DELTA)
        .skip(1)
        .find(|delta| delta["reasoning"].is_null())
    {
        delta["reasoning_details"] = details("signature", OPENROUTER_SIGNATURE);
    }
}

/// Reasoning comes in `content`, which is then a list.
pub fn thinking_chunks(frames: &mut Frames, _: &Request) {
    for delta in each(frames, DELTA) {
        if let Some(piece) = take_key(delta, "reasoning_content") {
            delta["content"] =
                json!([{"type": "thinking", "thinking": [{"type": "text", "text": piece}]}]);
        }
    }
}

pub fn short_ids(frames: &mut Frames, _: &Request) {
    for id in each(frames, &format!("{CALL}/id")) {
        *id = format!("Ab{:07}", next_number()).into();
    }
}

pub fn numeric_ids(frames: &mut Frames, _: &Request) {
    for id in each(frames, &format!("{CALL}/id")) {
        *id = format!("3{:08}", next_number()).into();
    }
}

/// The later pieces of a call have an empty name.
pub fn empty_names(frames: &mut Frames, _: &Request) {
    for call in each(frames, CALL).filter(|call| call["id"].is_null()) {
        call["function"]["name"] = "".into();
    }
}

/// The later pieces of a call have its id and name as nulls.
pub fn null_call_fields(frames: &mut Frames, _: &Request) {
    for call in each(frames, CALL).filter(|call| call["id"].is_null()) {
        call["id"] = Value::Null;
        call["function"]["name"] = Value::Null;
    }
}

pub fn whole_calls(frames: &mut Frames, _: &Request) {
    let pieces = remove(frames, |event| {
        has(event, CALL) && !has(event, &format!("{CALL}/id"))
    });
    for call in each(frames, CALL) {
        let pieces = pieces.iter().filter_map(|event| event.pointer(CALL));
        let own = pieces.filter(|piece| piece["index"] == call["index"]);
        let arguments: String = own
            .map(|piece| string(&piece["function"]["arguments"]))
            .collect();
        call["function"]["arguments"] = arguments.into();
    }
}

/// All calls come in the chunk that has the finish reason.
pub fn calls_on_finish(frames: &mut Frames, _: &Request) {
    let chunks = remove(frames, |event| has(event, CALL));
    if let Some(finish) = first(frames, FINISH).filter(|_| !chunks.is_empty()) {
        finish["choices"][0]["delta"]["tool_calls"] = chunks
            .iter()
            .filter_map(|chunk| chunk.pointer(CALL))
            .cloned()
            .collect();
    }
}

/// Only the first call of a step is signed.
pub fn signed_calls_without_index(frames: &mut Frames, _: &Request) {
    for call in each(frames, CALL) {
        if take_key(call, "index") == Some(json!(0)) {
            call["extra_content"] = json!({"google": {"thought_signature": GEMINI_SIGNATURE}});
        }
    }
}

pub fn stop_after_calls(frames: &mut Frames, _: &Request) {
    for reason in each(frames, FINISH).filter(|reason| *reason == "tool_calls") {
        *reason = "stop".into();
    }
}

pub fn finish_on_last_delta(frames: &mut Frames, _: &Request) {
    let finish = remove(frames, |event| has(event, FINISH)).pop();
    if let (Some(finish), Some(choice)) = (finish, each(frames, "/choices/0").next_back()) {
        choice["finish_reason"] = finish["choices"][0]["finish_reason"].clone();
    }
}

/// The chunk with the usage has the finish reason again.
pub fn finish_twice(frames: &mut Frames, _: &Request) {
    let choices = first(frames, FINISH).map(|finish| finish["choices"].clone());
    if let (Some(choices), Some(last)) = (choices, first(frames, "/usage")) {
        last["choices"] = choices;
        last["choices"][0]["delta"] = json!({"content": ""});
    }
}

pub fn usage_only_if_asked(frames: &mut Frames, request: &Request) {
    if request.body["stream_options"]["include_usage"] != true {
        remove_usage_chunk(frames);
    }
}

pub fn usage_on_finish(frames: &mut Frames, _: &Request) {
    if let (Some(usage), Some(finish)) = (remove_usage_chunk(frames), first(frames, FINISH)) {
        finish["usage"] = usage;
    }
}

pub fn usage_three_times(frames: &mut Frames, _: &Request) {
    let usage = each(frames, "/usage").next().cloned();
    if let (Some(usage), Some(finish)) = (usage, first(frames, FINISH)) {
        finish["x_groq"] = json!({"usage": usage});
        finish["usage"] = usage;
    }
}

/// `completion_tokens` leaves out the thinking, which here is half of the output.
pub fn usage_on_every_chunk(frames: &mut Frames, _: &Request) {
    let Some(mut usage) = remove_usage_chunk(frames) else {
        return;
    };
    usage["completion_tokens"] = usage["completion_tokens"]
        .as_u64()
        .map(|output| output / 2)
        .into();
    for event in each(frames, "") {
        event["usage"] = usage.clone();
    }
}

pub fn cache_hits_and_misses(frames: &mut Frames, _: &Request) {
    for usage in each(frames, "/usage") {
        let input = usage["prompt_tokens"].as_u64().unwrap_or_default();
        let hits = usage["prompt_tokens_details"]["cached_tokens"]
            .as_u64()
            .unwrap_or_default();
        usage["prompt_cache_hit_tokens"] = hits.into();
        usage["prompt_cache_miss_tokens"] = input.saturating_sub(hits).into();
    }
}
