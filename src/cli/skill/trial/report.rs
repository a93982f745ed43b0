//! What `nonnaclaw skill try` prints.

use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use super::{echo::SendReport, tools};
use crate::domain::text::{one_line, printable};

const PROSE_ADVICE: &str = "The reply is prose. If that is how this server lists messages, set \
    `format = \"text\"` in `inbound`, and take it apart with `capture` or `scan` in `messages`. If \
    it only says that there are none, match it with `empty`.";

/// Prose often starts with a bracket too, as in "[12:30] Pia: hello".
static JSON_START: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^\s*(\{|\[\s*[\[{"])"#).expect("the pattern is a constant"));

#[derive(Default, Serialize)]
pub struct Report {
    pub tools: Vec<Value>,
    pub polls: Vec<PollReport>,
    /// Why nothing was polled.
    pub note: Option<&'static str>,
    pub send: Option<SendReport>,
    /// What the skill's container was refused.
    pub hints: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct PollReport {
    pub arguments: Option<Box<RawValue>>,
    pub raw: Option<Box<RawValue>>,
    pub messages: Vec<Box<RawValue>>,
    pub problems: Vec<String>,
    pub advice: Option<&'static str>,
}

impl Report {
    pub fn has_problems(&self) -> bool {
        self.polls.iter().any(|poll| !poll.problems.is_empty())
            || self.send.as_ref().is_some_and(SendReport::has_problems)
    }

    pub fn describe(&self) -> String {
        let mut lines = vec!["Tools (? marks an optional argument):".to_owned()];
        for tool in &self.tools {
            lines.extend(tools::describe(tool));
        }
        for poll in &self.polls {
            lines.extend(poll.lines());
        }
        if let Some(note) = self.note {
            lines.push(format!("\n{note}"));
        }
        lines.extend(self.send.iter().flat_map(SendReport::lines));
        for hint in &self.hints {
            lines.push(format!("\nnote: {}", one_line(hint)));
        }
        printable(&lines.join("\n"))
    }
}

impl PollReport {
    /// For a reply that could not be read. One that reports an error, or that starts as JSON does,
    /// is not prose.
    pub fn suggest_text_format_for_prose(&mut self) {
        let Some(raw) = &self.raw else {
            return;
        };
        let result: Value = serde_json::from_str(raw.get()).unwrap_or_default();
        let text = text_of_result(raw);
        let is_json = serde_json::from_str::<Value>(&text).is_ok() || JSON_START.is_match(&text);
        if result["isError"] != true && !is_json {
            self.advice = Some(PROSE_ADVICE);
        }
    }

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
        lines.extend(self.advice.map(|advice| format!("  {advice}")));
        lines
    }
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
