//! A request as it arrived, and ways to read it whatever its API.

use std::time::Instant;

use bytes::Bytes;
use hyper::HeaderMap;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Anthropic,
    Responses,
    Chat,
    Ollama,
}

impl Api {
    pub fn at(path: &str) -> Option<Self> {
        match path.rsplit('/').next()? {
            "messages" => Some(Self::Anthropic),
            "responses" => Some(Self::Responses),
            "completions" => Some(Self::Chat),
            "chat" => Some(Self::Ollama),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    /// Without the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
    /// The body as it was sent.
    pub bytes: Bytes,
    /// When the body's last byte came.
    pub arrived: Instant,
}

/// The items of a list. Any other value has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string, or of a list of blocks.
pub fn text(content: &Value) -> String {
    let blocks = items(content)
        .iter()
        .filter_map(|block| block["text"].as_str());
    content
        .as_str()
        .into_iter()
        .chain(blocks)
        .collect::<Vec<_>>()
        .join("\n")
}

fn results(message: &Value) -> Vec<String> {
    if message["type"] == "function_call_output" {
        return vec![text(&message["output"])];
    }
    let blocks = items(&message["content"])
        .iter()
        .filter(|block| block["type"] == "tool_result");
    blocks
        .chain((message["role"] == "tool").then_some(message))
        .map(|result| text(&result["content"]))
        .collect()
}

impl Request {
    pub fn api(&self) -> Api {
        Api::at(&self.path).expect("only requests for an answer reach a script")
    }

    pub fn is_streamed(&self) -> bool {
        let default = self.api() == Api::Ollama;
        self.body["stream"].as_bool().unwrap_or(default)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The messages or, in Responses, the input items.
    pub fn messages(&self) -> &[Value] {
        items(self.body.get("input").unwrap_or(&self.body["messages"]))
    }

    /// The messages from the newest prompt on.
    fn turn(&self) -> &[Value] {
        let messages = self.messages();
        let is_prompt = |message: &Value| message["role"] == "user" && results(message).is_empty();
        &messages[messages.iter().rposition(is_prompt).unwrap_or(0)..]
    }

    /// The text of the newest user message that is not a tool result.
    pub fn prompt(&self) -> String {
        let message = self.turn().first();
        text(message.map_or(&self.body["input"], |message| &message["content"]))
    }

    /// The tool results since that message.
    pub fn results(&self) -> Vec<String> {
        self.turn().iter().flat_map(results).collect()
    }

    pub fn system(&self) -> String {
        let messages = self
            .messages()
            .iter()
            .filter(|message| message["role"] == "system" || message["role"] == "developer");
        [&self.body["system"], &self.body["instructions"]]
            .into_iter()
            .chain(messages.map(|message| &message["content"]))
            .map(text)
            .collect()
    }

    pub fn tools(&self) -> Vec<String> {
        items(&self.body["tools"])
            .iter()
            .map(|tool| text(&tool.get("function").unwrap_or(tool)["name"]))
            .collect()
    }
}
