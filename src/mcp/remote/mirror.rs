//! The headers in which a request of 2026-07-28 or later repeats parts of its body.

use std::ops::Deref;

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use super::VERSION;
use crate::mcp::session::VERSION_KEY;

pub fn headers(message: &Value, tools: &[Value]) -> Option<HeaderMap> {
    let params = &message["params"];
    let version = params["_meta"].get(VERSION_KEY)?;
    let name = params.get("name").unwrap_or(&params["uri"]);
    let standard = [
        (VERSION, version),
        ("mcp-method", &message["method"]),
        ("mcp-name", name),
    ];
    let tool = tools
        .iter()
        .find(|tool| message["method"] == "tools/call" && tool["name"] == *name);
    let arguments = tool
        .into_iter()
        .flat_map(|tool| header_arguments(tool, &&params["arguments"]));
    let pairs = standard
        .into_iter()
        .map(|(name, value)| (name.into(), value.clone()))
        .chain(arguments);
    Some(
        pairs
            .filter(|(_, value)| !value.is_null())
            .filter_map(|(name, value)| header(&name, &value))
            .collect(),
    )
}

/// Few tools mark any argument, and only for those are `arguments` looked at.
pub fn header_arguments(
    tool: &Value,
    arguments: &impl Deref<Target = Value>,
) -> Vec<(String, Value)> {
    let (mut found, mut nodes) = (vec![], vec![(&tool["inputSchema"], vec![])]);
    while let Some((schema, path)) = nodes.pop() {
        if let Some(name) = schema["x-mcp-header"].as_str() {
            found.push((
                format!("mcp-param-{name}"),
                path.iter()
                    .fold(&**arguments, |value, key| &value[key])
                    .clone(),
            ));
        }
        let inner = schema["properties"].as_object().into_iter().flatten();
        nodes.extend(inner.map(|(key, inner)| (inner, [&path[..], &[key]].concat())));
    }
    found
}

fn header(name: &str, value: &Value) -> Option<(HeaderName, HeaderValue)> {
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    let plain = text.trim() == text
        && !text.starts_with("=?")
        && text.bytes().all(|byte| (0x20..0x7f).contains(&byte));
    let text = if plain {
        text
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
    };
    Some((name.parse().ok()?, text.parse().ok()?))
}
