//! The result of a tool call, as a mapping reads it.

use anyhow::{Context, Result, bail};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{channel::worker::Input, config::types::Format, domain::text::clip, mcp::RawJson};

/// How much of the result of a failed call an error quotes, in bytes.
pub const MAX_QUOTED_FAILURE: usize = 300;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    #[serde(default)]
    content: Vec<Value>,
    structured_content: Option<Box<RawValue>>,
    is_error: Option<bool>,
}

impl ToolResult {
    pub fn parse(result: &RawJson) -> Result<Self> {
        result.parse().context("the server returned no tool result")
    }

    /// Fails if the server says that the call did.
    pub fn ensure_success(&self, tool: &str) -> Result<()> {
        if self.is_error == Some(true) {
            let text = self.texts().collect::<Vec<_>>().join(" ");
            bail!("`{tool}` failed: {}", clip(&text, MAX_QUOTED_FAILURE));
        }
        Ok(())
    }

    /// The text of each block that has one.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.content.iter().filter_map(|block| {
            block["text"]
                .as_str()
                .or(block["resource"]["text"].as_str())
        })
    }

    pub fn first_text(&self) -> Option<&str> {
        self.texts().next()
    }

    /// The first image, audio or blob block, as the JSON of a file with `data` and `mime`.
    pub fn embedded_file(&self) -> Option<String> {
        self.content.iter().find_map(|block| {
            let block = block.get("resource").unwrap_or(block);
            let data = block.get("data").or(block.get("blob"))?;
            Some(json!({"data": data, "mime": block["mimeType"]}).to_string())
        })
    }

    /// What a filter runs on. Text blocks that are blank or that match `empty` are left out.
    pub fn filter_inputs(&self, format: Format, empty: Option<&Regex>) -> Result<Vec<Input>> {
        let means_empty = |text: &str| empty.is_some_and(|empty| empty.is_match(text));
        let mut texts = self.texts().filter(|text| !text.trim().is_empty());
        let to_input = match format {
            Format::Json => Input::Json,
            Format::Csv => Input::Csv,
            Format::Text => Input::Text,
            Format::Structured if texts.any(means_empty) => return Ok(Vec::new()),
            Format::Structured => {
                let content = self.structured_content.as_ref();
                let content = content.context("the reply has no structuredContent")?;
                return Ok(vec![Input::Json(content.get().into())]);
            }
        };
        Ok(texts
            .filter(|text| !means_empty(text))
            .map(|text| to_input(text.to_owned()))
            .collect())
    }
}
