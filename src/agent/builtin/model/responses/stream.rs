//! Builds a reply from the events of OpenAI's Responses.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    agent::builtin::{
        message::{Answer, BoundParts, Call},
        model::request::{Decoder, Reply, Search, StopReason},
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
        content: Vec<Part>,
        /// Says whether this is the answer, or a remark on the way to it.
        phase: Option<String>,
    },
    FunctionCall {
        call_id: String,
        name: String,
        arguments: String,
    },
    Reasoning {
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

    /// Items go back without their ids, since an id would refer to something stored.
    fn into_reply(self, view: String) -> Result<Reply, Fault> {
        let mut reply = Reply {
            stop_reason: self.stop_reason.unwrap_or_default(),
            ..Reply::default()
        };
        let mut texts = Vec::new();
        let mut parts = Vec::new();
        for item in self.items {
            match item {
                Item::Message { content, phase } => {
                    let text: String = content.iter().map(Part::text).collect();
                    if text.is_empty() {
                        continue;
                    }
                    let mut message =
                        json!({"type": "message", "role": "assistant", "content": text});
                    if let Some(phase) = phase {
                        message["phase"] = phase.into();
                    }
                    parts.push(message);
                    texts.push(text);
                }
                Item::FunctionCall {
                    call_id,
                    name,
                    arguments,
                } => {
                    let call = Call {
                        id: call_id,
                        name,
                        arguments: Call::parse_arguments(&arguments),
                        signature: None,
                    };
                    let arguments = call.arguments_as_object().to_string();
                    parts.push(json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}));
                    reply.answer.calls.push(call);
                }
                Item::Reasoning {
                    encrypted_content: Some(content),
                    summary,
                } => {
                    let summary = summary.unwrap_or_default();
                    parts.push(json!({"type": "reasoning", "summary": summary, "encrypted_content": content}));
                }
                Item::WebSearchCall { id, status, action } => {
                    // The search does not go back, and reasoning is refused without what follows it.
                    parts.pop_if(|part| part["type"] == "reasoning");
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
        while parts.pop_if(|part| part["type"] == "reasoning").is_some() {}
        reply.answer = Answer {
            text: texts.join("\n\n"),
            bound: Some(BoundParts { view, parts }),
            ..reply.answer
        };
        Ok(reply)
    }
}

impl Part {
    fn text(&self) -> &str {
        match self {
            Self::OutputText { text } => text,
            Self::Refusal { refusal } => refusal,
            Self::Other => "",
        }
    }
}
