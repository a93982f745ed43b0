//! The tools that the host serves. Their MCP names and results are fitted to what the
//! model APIs accept.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, value::RawValue};

use super::output::ToolOutput;
use crate::{
    agent::{
        builtin::message::Content,
        exact,
        gateway::Gateway,
        json::items,
        mcp,
        media::{self, Kind, MAX_IMAGES_OF_FILE, Selection},
    },
    wire::NOT_MADE,
};

const MAX_PDF_TEXT_BYTES: usize = 25_000;

const MAX_NAME_LENGTH: usize = 64;

/// How much of a name is kept when a number is added to it.
const NUMBERED_STEM_LENGTH: usize = 58;

/// A name that has only letters, digits, `_` and `-`, is short enough, and is not taken.
pub fn name_for_model(host_name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let stem: String = host_name
        .chars()
        .map(valid_name_character)
        .take(MAX_NAME_LENGTH)
        .collect();
    let mut name = stem.clone();
    let mut number = 1;
    while name.is_empty() || is_taken(&name) {
        number += 1;
        name = format!("{stem:.NUMBERED_STEM_LENGTH$}_{number}");
    }
    name
}

fn valid_name_character(character: char) -> char {
    if character.is_ascii_alphanumeric() || character == '-' {
        character
    } else {
        '_'
    }
}

pub struct HostOutput {
    pub output: ToolOutput,
    /// False if the host could not make the call, as when its server was down.
    pub was_made: bool,
}

pub async fn call_host_tool(
    gateway: &Gateway,
    group: &str,
    name: &str,
    arguments: &Value,
) -> anyhow::Result<HostOutput> {
    let arguments = RawValue::from_string(exact::to_string(arguments))?;
    let result = mcp::call_tool(gateway, group, name, &arguments).await?;
    let result = exact::parse(result.get())?;

    let mut texts = Vec::new();
    let mut images = Vec::new();
    for block in items(&result["content"]) {
        let mut content = read_block(block).await;
        texts.push(content.text);
        images.append(&mut content.images);
    }
    if texts.is_empty()
        && let Some(structured) = result.get("structuredContent")
    {
        texts.push(exact::to_string(structured));
    }
    let output = ToolOutput {
        content: Content {
            text: texts.join("\n"),
            images,
            ..Content::default()
        },
        failed: result["isError"] == true,
    };
    let was_made = result["_meta"][NOT_MADE] != true;
    Ok(HostOutput { output, was_made })
}

async fn read_block(block: &Value) -> Content {
    let fields = block.get("resource").unwrap_or(block);
    if let Some(text) = fields["text"].as_str() {
        return text.into();
    }
    let Some(base64) = fields["data"].as_str().or(fields["blob"].as_str()) else {
        return exact::to_string(block).into();
    };
    let bytes = STANDARD.decode(base64).unwrap_or_default();
    let Some(kind) = Kind::of(&bytes) else {
        return format!("[data of type {} that cannot be shown]", fields["mimeType"]).into();
    };
    let title = match kind {
        Kind::Image => "an image",
        Kind::Pdf => "a PDF",
    };
    let selection = Selection::from_start(MAX_PDF_TEXT_BYTES, MAX_IMAGES_OF_FILE);
    match media::read(&bytes, kind, selection).await {
        Ok(mut media) => {
            // The tool has no argument with which to read on.
            if media.next.take().is_some() {
                media.text += "[The rest is left out.]";
            }
            ToolOutput::media(&format!("[{title}]"), media).content
        }
        Err(error) => format!("[{title} that cannot be shown: {error:#}]").into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_made_valid_and_unique() {
        assert_eq!(
            name_for_model("site__issues.list", |_| false),
            "site__issues_list"
        );
        assert_eq!(name_for_model("a.b", |name| name == "a_b"), "a_b_2");
        assert_eq!(
            name_for_model(&"x".repeat(99), |name| name.len() == 64),
            format!("{}_2", "x".repeat(58))
        );
    }
}
