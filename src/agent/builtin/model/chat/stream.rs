//! Builds a reply from the chunks of Chat Completions. Servers differ in which fields they leave
//! out, set to null or repeat.

use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};
use uuid::Uuid;

use crate::{
    agent::{
        builtin::{
            message::{Answer, BoundParts, Call, PlainReasoning},
            model::request::{Decoder, Reply, StopReason, given_up},
        },
        json::{append, string},
    },
    wire::fault::Fault,
};

/// Some servers take only ids of nine letters and digits.
const ID_LENGTH: usize = 9;

/// Parts of the finish reasons with which servers report a failure.
const FAILURES: [&str; 4] = [
    "error",
    "abort",
    "insufficient_system_resource",
    "function_call_filter",
];

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    /// In a response that is not a stream.
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<DeltaContent>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Vec<Map<String, Value>>>,
    tool_calls: Option<Vec<CallDelta>>,
    /// A signature can come beside the calls, or after them.
    extra_content: Option<Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum DeltaContent {
    Text(String),
    /// A part that holds reasoning has no `text`.
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
struct Part {
    text: Option<String>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u32>,
    id: Option<String>,
    function: Option<FunctionDelta>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    /// A piece of JSON as a string, or the whole object.
    arguments: Option<Value>,
}

#[derive(Default)]
pub struct Stream {
    text: String,
    reasoning_content: String,
    reasoning: String,
    reasoning_details: Vec<Value>,
    calls: Vec<OpenCall>,
    loose_signature: Option<Value>,
    finish_reason: Option<String>,
}

#[derive(Default)]
struct OpenCall {
    index: Option<u32>,
    id: String,
    name: String,
    arguments: String,
    signature: Option<Value>,
}

impl Stream {
    fn add(&mut self, delta: Delta) {
        match delta.content {
            Some(DeltaContent::Text(text)) => self.text += &text,
            Some(DeltaContent::Parts(parts)) => self
                .text
                .extend(parts.into_iter().filter_map(|part| part.text)),
            None => {}
        }
        self.text.extend(delta.refusal);
        self.reasoning_content.extend(delta.reasoning_content);
        self.reasoning.extend(delta.reasoning);
        self.loose_signature = delta.extra_content.or(self.loose_signature.take());
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.add_reasoning_detail(detail);
        }
        for call in delta.tool_calls.into_iter().flatten() {
            self.add_to_call(call);
        }
    }

    /// Joins the pieces of a text or a summary, whose signature comes with the last of them.
    fn add_reasoning_detail(&mut self, detail: Map<String, Value>) {
        let is_same = |last: &&mut Value| {
            let comes_in_pieces = matches!(
                string(&last["type"]),
                "reasoning.text" | "reasoning.summary"
            );
            comes_in_pieces
                && ["type", "index"]
                    .iter()
                    .all(|key| last.get(key) == detail.get(*key))
        };
        let Some(last) = self.reasoning_details.last_mut().filter(is_same) else {
            self.reasoning_details.push(detail.into());
            return;
        };
        for (key, value) in detail {
            if key == "text" || key == "summary" {
                append(&mut last[key], string(&value));
            } else if !value.is_null() && value != "" {
                last[key] = value;
            }
        }
    }

    fn add_to_call(&mut self, delta: CallDelta) {
        let function = delta.function.unwrap_or_default();
        let id = delta.id.unwrap_or_default();
        let name = function.name.unwrap_or_default();
        // Some servers give no index, and some give every call the same one.
        let candidate = self
            .calls
            .iter()
            .rposition(|call| delta.index.is_none() || call.index == delta.index);
        let continued = candidate.filter(|position| {
            let call = &self.calls[*position];
            let has_other_id = !id.is_empty() && !call.id.is_empty() && id != call.id;
            let is_whole = || serde_json::from_str::<&RawValue>(&call.arguments).is_ok();
            name.is_empty() || !(has_other_id || (id.is_empty() && is_whole()))
        });
        let position = continued.unwrap_or(self.calls.len());
        if continued.is_none() {
            self.calls.push(OpenCall {
                index: delta.index,
                ..OpenCall::default()
            });
        }

        let call = &mut self.calls[position];
        if call.id.is_empty() {
            call.id = id;
        }
        // A name comes in pieces, or whole again each time that it has grown.
        if name.starts_with(&call.name) {
            call.name = name;
        } else {
            call.name += &name;
        }
        match function.arguments {
            Some(Value::String(piece)) => call.arguments += &piece,
            Some(whole) => call.arguments = whole.to_string(),
            None => {}
        }
        call.signature = delta.extra_content.or(call.signature.take());
    }
}

impl Decoder for Stream {
    fn read_event(&mut self, json: &str) -> serde_json::Result<()> {
        let chunk: Chunk = serde_json::from_str(json)?;
        let Some(choice) = chunk.choices.into_iter().flatten().next() else {
            return Ok(());
        };
        if let Some(delta) = choice.delta {
            self.add(delta);
        } else if let Some(message) = choice.message {
            self.add(message);
            self.finish_reason = Some(String::new());
        }
        if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason);
        }
        Ok(())
    }

    fn read_whole(&mut self, json: &str) -> serde_json::Result<()> {
        self.read_event(json)
    }

    fn text(&self) -> &str {
        &self.text
    }

    fn is_finished(&self) -> bool {
        self.finish_reason.is_some()
    }

    fn into_reply(self, view: String) -> Result<Reply, Fault> {
        let stop_reason = match self.finish_reason.as_deref().unwrap_or_default() {
            "length" | "model_length" => StopReason::Length,
            reason if reason.starts_with("content_filter") => StopReason::Declined,
            reason if FAILURES.iter().any(|failure| reason.contains(failure)) => {
                return Err(given_up(reason));
            }
            _ => StopReason::Finished,
        };
        let mut calls = Vec::from_iter(self.calls.into_iter().map(|call| Call {
            id: id_or_new(call.id),
            name: call.name,
            arguments: Call::parse_arguments(&call.arguments),
            signature: call.signature,
        }));
        if let Some(first) = calls.first_mut() {
            first.signature = first.signature.take().or(self.loose_signature);
        }
        // Where there are details, the text is only for show.
        let reasoning = if !self.reasoning_content.is_empty() {
            Some(PlainReasoning::ReasoningContent(self.reasoning_content))
        } else if !self.reasoning.is_empty() && self.reasoning_details.is_empty() {
            Some(PlainReasoning::Reasoning(self.reasoning))
        } else {
            None
        };
        Ok(Reply {
            answer: Answer {
                text: self.text,
                calls,
                reasoning,
                bound: Some(BoundParts {
                    view,
                    parts: self.reasoning_details,
                }),
                ..Answer::default()
            },
            stop_reason,
            ..Reply::default()
        })
    }
}

pub fn id_or_new(id: String) -> String {
    if id.is_empty() {
        return format!("{:.ID_LENGTH$}", Uuid::new_v4().simple().to_string());
    }
    id
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn delta(index: Option<u32>, id: &str, name: &str, arguments: &str) -> Value {
        json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}})
    }

    #[test]
    fn calls_are_put_together_however_a_server_splits_and_numbers_them() {
        let zero = Some(0);
        let one = Some(1);
        for deltas in [
            vec![
                delta(zero, "a", "ls", "{\"n\""),
                delta(one, "b", "cat", "{}"),
                delta(zero, "", "", ":1}"),
            ],
            vec![
                delta(zero, "a", "ls", "{\"n\":1}"),
                delta(zero, "b", "cat", "{}"),
            ],
            vec![
                delta(None, "", "ls", "{\"n\""),
                delta(None, "", "", ":1}"),
                delta(None, "", "cat", ""),
            ],
            vec![
                delta(zero, "a", "l", ""),
                delta(zero, "a", "ls", "{\"n\":1}"),
                delta(one, "b", "c", ""),
                delta(one, "", "at", ""),
            ],
        ] {
            let mut stream = Stream::default();
            for delta in &deltas {
                let chunk = json!({"choices": [{"delta": {"tool_calls": [delta]}}]});
                stream.read_event(&chunk.to_string()).unwrap();
            }
            let calls = stream.into_reply(String::new()).unwrap().answer.calls;
            let calls: Vec<_> = calls
                .iter()
                .map(|call| format!("{}{}", call.name, call.arguments))
                .collect();
            assert_eq!(calls, ["ls{\"n\":1}", "cat{}"], "{deltas:?}");
        }
    }
}
