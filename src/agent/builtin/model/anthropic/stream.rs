//! Builds a reply from Anthropic's events. A block stays raw JSON, since it may have to go back
//! just as it came.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    agent::{
        builtin::{
            message::{Answer, BoundParts, Call},
            model::request::{Decoder, Reply, Search, StopReason},
        },
        json::{append, items, string},
    },
    wire::fault::Fault,
};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    ContentBlockStart {
        index: u32,
        content_block: Map<String, Value>,
    },
    ContentBlockDelta {
        index: u32,
        delta: Delta,
    },
    MessageDelta {
        delta: Ending,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Delta {
    #[serde(rename = "text_delta")]
    Text { text: String },
    #[serde(rename = "input_json_delta")]
    Input { partial_json: String },
    #[serde(rename = "thinking_delta")]
    Thinking { thinking: String },
    #[serde(rename = "signature_delta")]
    Signature { signature: String },
    #[serde(rename = "citations_delta")]
    Citation { citation: Value },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Ending {
    stop_reason: Option<String>,
}

#[derive(Deserialize)]
struct WholeMessage {
    content: Vec<Map<String, Value>>,
    stop_reason: Option<String>,
}

#[derive(Default)]
pub struct Stream {
    blocks: BTreeMap<u32, OpenBlock>,
    text: String,
    stop_reason: Option<String>,
}

struct OpenBlock {
    fields: Value,
    /// The arguments of a call, as far as they have come.
    input: String,
}

impl Stream {
    fn start_block(&mut self, index: u32, fields: Map<String, Value>) {
        let fields = Value::from(fields);
        // Citations split a sentence into blocks, but any other block ends a paragraph.
        let previous = self.blocks.values().next_back();
        let follows_text = previous.is_some_and(|block| block.fields["type"] == "text");
        if fields["type"] == "text" {
            if !follows_text && !self.text.is_empty() {
                self.text += "\n\n";
            }
            self.text += string(&fields["text"]);
        }
        let input = String::new();
        self.blocks.insert(index, OpenBlock { fields, input });
    }

    fn extend_block(&mut self, index: u32, delta: Delta) {
        let Some(OpenBlock { fields, input }) = self.blocks.get_mut(&index) else {
            return;
        };
        match delta {
            Delta::Text { text } => {
                append(&mut fields["text"], &text);
                self.text += &text;
            }
            Delta::Input { partial_json } => *input += &partial_json,
            Delta::Thinking { thinking } => append(&mut fields["thinking"], &thinking),
            Delta::Signature { signature } => fields["signature"] = signature.into(),
            Delta::Citation { citation } => match &mut fields["citations"] {
                Value::Array(citations) => citations.push(citation),
                other => *other = Value::Array(vec![citation]),
            },
            Delta::Other => {}
        }
    }
}

impl Decoder for Stream {
    fn read_event(&mut self, json: &str) -> serde_json::Result<()> {
        match serde_json::from_str(json)? {
            Event::ContentBlockStart {
                index,
                content_block,
            } => self.start_block(index, content_block),
            Event::ContentBlockDelta { index, delta } => self.extend_block(index, delta),
            Event::MessageDelta { delta } => {
                self.stop_reason = delta.stop_reason.or(self.stop_reason.take())
            }
            Event::Other => {}
        }
        Ok(())
    }

    fn read_whole(&mut self, json: &str) -> serde_json::Result<()> {
        let message: WholeMessage = serde_json::from_str(json)?;
        for (index, block) in (0..).zip(message.content) {
            self.start_block(index, block);
        }
        self.stop_reason = Some(message.stop_reason.unwrap_or_default());
        Ok(())
    }

    fn text(&self) -> &str {
        &self.text
    }

    fn is_finished(&self) -> bool {
        self.stop_reason.is_some()
    }

    fn into_reply(self, view: String) -> Result<Reply, Fault> {
        let mut calls = Vec::new();
        let mut parts = Vec::new();
        for OpenBlock { mut fields, input } in self.blocks.into_values() {
            if !input.is_empty() {
                fields["input"] = Call::parse_arguments(&input);
            }
            if fields["type"] == "tool_use" {
                let call = Call {
                    id: string(&fields["id"]).into(),
                    name: string(&fields["name"]).into(),
                    arguments: fields["input"].take(),
                    signature: None,
                };
                fields["input"] = call.arguments_as_object();
                calls.push(call);
            }
            // The API sends blank text blocks, but does not take them back.
            if fields["type"] != "text" || !string(&fields["text"]).trim().is_empty() {
                parts.push(fields);
            }
        }

        let can_be_rebuilt = |block: &Value| matches!(string(&block["type"]), "text" | "tool_use");
        Ok(Reply {
            stop_reason: match self.stop_reason.as_deref() {
                Some("max_tokens" | "model_context_window_exceeded") => StopReason::Length,
                Some("pause_turn") => StopReason::Paused,
                Some("refusal") => StopReason::Declined,
                _ => StopReason::Finished,
            },
            searches: parts.iter().filter_map(parse_search).collect(),
            answer: Answer {
                text: self.text + &sources(&parts),
                calls,
                bound: (!parts.iter().all(can_be_rebuilt)).then_some(BoundParts { view, parts }),
                ..Answer::default()
            },
            ..Reply::default()
        })
    }
}

/// The addresses that the blocks cite, as a last paragraph.
fn sources(blocks: &[Value]) -> String {
    let citations = blocks.iter().flat_map(|block| items(&block["citations"]));
    let urls: IndexSet<_> = citations
        .filter_map(|citation| citation["url"].as_str())
        .collect();
    if urls.is_empty() {
        return String::new();
    }
    format!("\n\n{}", Vec::from_iter(urls).join("\n"))
}

fn parse_search(block: &Value) -> Option<Search> {
    match string(&block["type"]) {
        "server_tool_use" => Some(Search::Began {
            id: string(&block["id"]).into(),
            arguments: block["input"].to_string(),
        }),
        "web_search_tool_result" => Some(Search::Ended {
            id: string(&block["tool_use_id"]).into(),
            output: block["content"].to_string(),
            failed: block["content"]["type"] == "web_search_tool_result_error",
        }),
        _ => None,
    }
}
