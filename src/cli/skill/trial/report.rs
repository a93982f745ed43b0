//! What `nonnaclaw skill try` prints.

use serde::Serialize;
use serde_json::{Value, value::RawValue};

use crate::domain::text::{clip, one_line, printable};

/// How much of a tool's description is shown, in bytes.
const MAX_DESCRIPTION: usize = 80;

#[derive(Default, Serialize)]
pub struct Report {
    pub tools: Vec<Value>,
    pub polls: Vec<PollReport>,
    /// Why nothing was polled.
    pub note: Option<&'static str>,
}

#[derive(Default, Serialize)]
pub struct PollReport {
    pub arguments: Option<Box<RawValue>>,
    pub raw: Option<Box<RawValue>>,
    pub messages: Vec<Box<RawValue>>,
    pub problems: Vec<String>,
}

impl Report {
    pub fn has_problems(&self) -> bool {
        self.polls.iter().any(|poll| !poll.problems.is_empty())
    }

    pub fn describe(&self) -> String {
        let mut lines = vec!["Tools (? marks an optional argument):".to_owned()];
        for tool in &self.tools {
            lines.push(format!("  {}", signature(tool)));
        }
        for poll in &self.polls {
            lines.extend(poll.lines());
        }
        if let Some(note) = self.note {
            lines.push(format!("\n{note}"));
        }
        printable(&lines.join("\n"))
    }
}

impl PollReport {
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(arguments) = &self.arguments {
            lines.push(format!("\nPoll: {arguments}"));
        }
        if let Some(raw) = &self.raw {
            let indented = text_of_result(raw).replace('\n', "\n  ");
            lines.push(format!("\nRaw:\n  {indented}"));
        }
        lines.push(format!("\nMapped ({}):", self.messages.len()));
        for message in &self.messages {
            lines.push(format!("  {message}"));
        }
        for problem in &self.problems {
            lines.push(format!("  error: {}", one_line(problem)));
        }
        lines
    }
}

/// One line with a tool's name, its arguments and the start of its description.
fn signature(tool: &Value) -> String {
    let name = tool["name"].as_str().unwrap_or("?");
    let arguments = argument_names(&tool["inputSchema"]).join(", ");
    let description = tool["description"].as_str().unwrap_or_default();
    let first_line = description.trim().lines().next().unwrap_or_default();
    let summary = clip(first_line, MAX_DESCRIPTION);
    one_line(format!("{name}({arguments})  {summary}").trim())
}

/// The names of a schema's arguments, with a `?` after each optional one.
fn argument_names(schema: &Value) -> Vec<String> {
    let Some(properties) = schema["properties"].as_object() else {
        return Vec::new();
    };
    let required = schema["required"].as_array();
    let mut names = Vec::new();
    for name in properties.keys() {
        let is_required = required.is_some_and(|required| required.iter().any(|each| each == name));
        let mark = if is_required { "" } else { "?" };
        names.push(format!("{name}{mark}"));
    }
    names
}

/// A result's text blocks, which are what the filters get. If it has none, this is all its JSON.
fn text_of_result(raw: &RawValue) -> String {
    let result: Value = serde_json::from_str(raw.get()).unwrap_or_default();
    let blocks = result["content"].as_array().into_iter().flatten();
    let texts: Vec<_> = blocks.filter_map(|block| block["text"].as_str()).collect();
    if texts.is_empty() {
        raw.get().into()
    } else {
        texts.join("\n")
    }
}
