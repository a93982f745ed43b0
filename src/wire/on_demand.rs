//! How a model reaches the tools that its request does not list.

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

pub const FIND_TOOLS: &str = "find_tools";
pub const CALL_TOOL: &str = "call_tool";

/// A method of a group's endpoint. Its result has `tools`, as `tools/list` gives them, and
/// `onDemand`, with those that [`FIND_TOOLS`] stands for.
pub const LIST_ALL_METHOD: &str = "nonnaclaw/listAllTools";

/// The call that the arguments of [`CALL_TOOL`] ask for.
#[derive(Debug, PartialEq)]
pub struct IndirectCall {
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
}

impl IndirectCall {
    pub fn parse(json: &str) -> Option<Self> {
        // An argument that was put beside `arguments` must not be dropped in silence.
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Written<'a> {
            name: String,
            #[serde(borrow)]
            arguments: Option<&'a RawValue>,
        }
        let Written { name, arguments } = serde_json::from_str(json).ok()?;
        let raw = arguments.map_or("{}", RawValue::get);
        // Many models write the object as a string of JSON.
        let arguments = match serde_json::from_str::<String>(raw) {
            Ok(text) if text.trim().is_empty() => "{}".into(),
            Ok(text) => text,
            Err(_) => raw.into(),
        };
        Some(Self { name, arguments })
    }
}

/// As `tools/list` gives it.
pub fn call_tool_definition() -> Value {
    json!({
        "name": CALL_TOOL,
        "description": "Call a tool that is described but not listed.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "name": {"type": "string"},
                "arguments": {"type": "object", "additionalProperties": true},
            },
            "required": ["name", "arguments"],
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_taken_in_each_form_that_loses_none_of_them() {
        for (json, arguments) in [
            (r#"{"name":"a","arguments":{"n":1.50}}"#, r#"{"n":1.50}"#),
            (r#"{"name":"a","arguments":"{\"n\":1}"}"#, r#"{"n":1}"#),
            (r#"{"name":"a","arguments":null}"#, "{}"),
            (r#"{"name":"a","arguments":""}"#, "{}"),
            (r#"{"name":"a"}"#, "{}"),
        ] {
            assert_eq!(IndirectCall::parse(json).unwrap().arguments, arguments);
        }
        for json in [r#"{"name":"a","n":1}"#, r#"{"name":1}"#, "{}", "a"] {
            assert_eq!(IndirectCall::parse(json), None, "{json}");
        }
    }
}
