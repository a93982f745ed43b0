//! Tool results. A server's result is passed on as raw JSON, and is parsed only where a quick
//! search shows that it has to be.

use std::{borrow::Cow, fmt::Display, sync::LazyLock};

use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::{
    mcp::{CallError, RawJson},
    wire::NOT_MADE,
};

/// How much a refusal quotes of a name that the caller chose.
pub(super) const MAX_QUOTED_NAME_BYTES: usize = 100;

pub fn success(text: &str) -> RawJson {
    text_result(text, false)
}

pub fn failure(text: &str) -> RawJson {
    text_result(text, true)
}

/// The failure of a call that is sure to have had no effect.
pub fn not_made(reason: &str) -> RawJson {
    let content = json!([{"type": "text", "text": reason}]);
    json!({"content": content, "isError": true, "_meta": {NOT_MADE: true}}).into()
}

fn text_result(text: &str, is_error: bool) -> RawJson {
    json!({"content": [{"type": "text", "text": text}], "isError": is_error}).into()
}

/// The policy does not allow a call, so it reaches no server.
pub fn refused(reason: impl Display) -> CallError {
    CallError::NotSent(format!("refused: {reason}"))
}

/// Refuses a result that asks for more input. The state that it wants sent back could carry
/// arguments past the pins.
pub fn only_final(result: RawJson) -> Result<RawJson, CallError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Typed {
        result_type: String,
    }
    static HINT: LazyLock<Finder> = LazyLock::new(|| Finder::new("input_required"));
    let may_ask = HINT.find(&result.0).is_some();
    if may_ask
        && result
            .parse::<Typed>()
            .is_ok_and(|typed| typed.result_type == "input_required")
    {
        return Err(CallError::Lost(
            "the server asked for more input, which a scope does not relay".into(),
        ));
    }
    Ok(result)
}

/// Whether the tool says that it failed.
pub fn is_error(result: &RawJson) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Flagged {
        is_error: bool,
    }
    static KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""isError""#));
    let is_set_to_true = |start: usize| {
        let rest = result.0[start + KEY.needle().len()..].trim_ascii_start();
        rest.strip_prefix(b":")
            .is_some_and(|value| value.trim_ascii_start().starts_with(b"true"))
    };
    // The key may also belong to an object deeper inside, so a hit is only a hint.
    KEY.find_iter(&result.0).any(is_set_to_true)
        && result
            .parse::<Flagged>()
            .is_ok_and(|flagged| flagged.is_error)
}

/// A result as a person would read it: its text blocks, and the JSON of whatever else it holds.
pub fn readable(result: &RawJson) -> String {
    #[derive(Deserialize)]
    struct Blocks<'a> {
        #[serde(borrow)]
        content: Vec<&'a RawValue>,
    }
    if let Some(text) = only_text(result) {
        return text;
    }
    match result.parse::<Blocks>() {
        Ok(blocks) if !blocks.content.is_empty() => blocks
            .content
            .into_iter()
            .map(readable_block)
            .collect::<Vec<_>>()
            .join("\n"),
        _ => String::from_utf8_lossy(&result.0).into(),
    }
}

/// The text of a result that is one text block, as most are. This takes a single pass.
fn only_text(result: &RawJson) -> Option<String> {
    #[derive(Deserialize)]
    struct OneBlock {
        content: [TextBlock; 1],
    }
    #[derive(Deserialize)]
    struct TextBlock {
        text: String,
    }
    let OneBlock { content: [block] } = result.parse().ok()?;
    Some(block.text)
}

fn readable_block(raw: &RawValue) -> Cow<'_, str> {
    #[derive(Deserialize)]
    struct Block<'a> {
        #[serde(rename = "type")]
        kind: String,
        #[serde(borrow)]
        text: Option<Cow<'a, str>>,
    }
    match serde_json::from_str::<Block>(raw.get()) {
        Ok(Block {
            text: Some(text), ..
        }) => text,
        Ok(Block { kind, .. }) if kind == "image" || kind == "audio" => {
            format!("[{kind}, {} bytes]", raw.get().len()).into()
        }
        _ => raw.get().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn raw(json: &'static str) -> RawJson {
        RawJson(json.into())
    }

    #[test]
    fn only_the_results_own_flag_marks_a_failure() {
        assert!(is_error(&failure("no")) && is_error(&raw(r#"{"content": [], "isError" : true}"#)));
        assert!(!is_error(&success(r#""isError":true"#)));
        assert!(!is_error(&raw(
            r#"{"structuredContent":{"isError":true},"isError":false}"#
        )));
    }

    #[test]
    fn a_result_reads_as_its_text_and_keeps_what_is_not_text() {
        let mixed = raw(
            r#"{"content":[{"type":"text","text":"a\nb"},{"type":"image","data":"AA"},{"type":"x","y":1}]}"#,
        );
        assert_eq!(
            readable(&mixed),
            "a\nb\n[image, 28 bytes]\n{\"type\":\"x\",\"y\":1}"
        );
        let structured = r#"{"content":[],"structuredContent":{"n":1}}"#;
        assert_eq!(readable(&raw(structured)), structured);
    }
}
