//! Builds a reply from the events of OpenAI's Responses.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    agent::{
        builtin::{
            message::{BoundParts, Call},
            model::request::{Decoder, Reply, Search, StopReason},
        },
        exact,
    },
    wire::fault::Fault,
};

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Event {
    #[serde(rename = "response.output_text.delta")]
    Text { delta: String },
    #[serde(rename = "response.output_item.done")]
    ItemDone { item: Item },
    #[serde(rename = "response.completed", alias = "response.incomplete")]
    End { response: Response },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Response {
    output: Option<Vec<Item>>,
    incomplete_details: Option<Incomplete>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    Message {
        id: Option<String>,
        content: Vec<Part>,
        /// Says whether this is the answer, or a remark on the way to it.
        phase: Option<String>,
    },
    FunctionCall {
        id: Option<String>,
        call_id: String,
        name: String,
        arguments: String,
    },
    Reasoning {
        id: Option<String>,
        encrypted_content: Option<String>,
        summary: Option<Vec<Value>>,
    },
    WebSearchCall {
        id: String,
        status: String,
        #[serde(default)]
        action: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    OutputText {
        text: String,
    },
    Refusal {
        refusal: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Default)]
pub struct Stream {
    items: Vec<Item>,
    /// Only for drafts. The reply is built from the finished items.
    text: String,
    stop_reason: Option<StopReason>,
}

impl Stream {
    fn end(&mut self, response: Response) {
        // The last event of a stream need not repeat the items.
        if let Some(items) = response
            .output
            .filter(|items| items.len() >= self.items.len())
        {
            self.items = items;
        }
        let reason = response
            .incomplete_details
            .and_then(|details| details.reason);
        self.stop_reason = Some(match reason.as_deref() {
            None => StopReason::Finished,
            Some("content_filter") => StopReason::Declined,
            Some(_) => StopReason::Length,
        });
    }
}

impl Decoder for Stream {
    fn read_event(&mut self, json: &str) -> serde_json::Result<()> {
        match serde_json::from_str(json)? {
            Event::Text { delta } => self.text += &delta,
            Event::ItemDone { item } => {
                if matches!(item, Item::Message { .. }) {
                    self.text += "\n\n";
                }
                self.items.push(item);
            }
            Event::End { response } => self.end(response),
            Event::Other => {}
        }
        Ok(())
    }

    fn read_whole(&mut self, json: &str) -> serde_json::Result<()> {
        let response: Response = serde_json::from_str(json)?;
        if response.output.is_some() {
            self.end(response);
        }
        Ok(())
    }

    fn text(&self) -> &str {
        &self.text
    }

    fn is_finished(&self) -> bool {
        self.stop_reason.is_some()
    }

    fn into_reply(self, view: String) -> Result<Reply, Fault> {
        let mut reply = Reply {
            stop_reason: self.stop_reason.unwrap_or_default(),
            ..Reply::default()
        };
        // Items with ids are taken back only all together, and reasoning only with what followed it.
        let is_whole = !matches!(self.items.last(), Some(Item::Reasoning { .. }));
        let parts: Option<Vec<_>> = self.items.iter().map(Item::to_input).collect();
        reply.answer.bound = parts
            .filter(|_| is_whole)
            .map(|parts| BoundParts { view, parts });

        let mut texts = Vec::new();
        for item in self.items {
            match item {
                Item::Message { content, .. } => texts.push(text_of(&content)),
                Item::FunctionCall {
                    call_id,
                    name,
                    arguments,
                    ..
                } => reply.answer.calls.push(Call {
                    id: call_id,
                    name,
                    arguments: Call::parse_arguments(&arguments),
                    signature: None,
                }),
                Item::WebSearchCall { id, status, action } => {
                    reply.searches.push(Search::Began {
                        id: id.clone(),
                        arguments: action.to_string(),
                    });
                    reply.searches.push(Search::Ended {
                        id,
                        failed: status != "completed",
                        output: status,
                    });
                }
                Item::Reasoning { .. } | Item::Other => {}
            }
        }
        texts.retain(|text| !text.is_empty());
        reply.answer.text = texts.join("\n\n");
        Ok(reply)
    }
}

impl Item {
    /// The item as a later request gives it back. `None` if it could only be referred to, which
    /// needs a provider that stores it.
    fn to_input(&self) -> Option<Value> {
        Some(match self {
            Self::Message { id, content, phase } => {
                let text =
                    json!({"type": "output_text", "text": text_of(content), "annotations": []});
                let mut message = json!({
                    "type": "message",
                    "id": id.as_ref()?,
                    "role": "assistant",
                    "status": "completed",
                    "content": [text],
                });
                if let Some(phase) = phase {
                    message["phase"] = phase.as_str().into();
                }
                message
            }
            Self::FunctionCall {
                id,
                call_id,
                name,
                arguments,
            } => {
                let arguments = Call::parse_arguments(arguments);
                if !exact::is_object(&arguments) {
                    return None;
                }
                json!({
                    "type": "function_call",
                    "id": id.as_ref()?,
                    "call_id": call_id,
                    "name": name,
                    "arguments": exact::to_string(&arguments),
                })
            }
            Self::Reasoning {
                id,
                encrypted_content,
                summary,
            } => json!({
                "type": "reasoning",
                "id": id.as_ref()?,
                "summary": summary.as_deref().unwrap_or_default(),
                "encrypted_content": encrypted_content.as_ref()?,
            }),
            Self::WebSearchCall { .. } | Self::Other => return None,
        })
    }
}

fn text_of(content: &[Part]) -> String {
    let texts = content.iter().filter_map(|part| match part {
        Part::OutputText { text } | Part::Refusal { refusal: text } => Some(text.as_str()),
        Part::Other => None,
    });
    texts.collect()
}
