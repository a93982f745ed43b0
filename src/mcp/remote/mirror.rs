//! From revision 2026-07-28, a request repeats parts of its body in HTTP headers.

use std::ops::Deref;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use crate::mcp::protocol::{
    CALL_TOOL, METHOD_HEADER, NAME_HEADER, VERSION_HEADER, VERSION_META_KEY, encode_header,
};

/// The headers that repeat parts of `message`. There are none in older revisions.
pub fn headers(message: &Value, tools: &[Value]) -> HeaderMap {
    let mut headers = HeaderMap::new();
    let params = &message["params"];
    let Some(version) = params["_meta"].get(VERSION_META_KEY) else {
        return headers;
    };
    let method = &message["method"];
    let name = params.get("name").unwrap_or(&params["uri"]);
    append_header(&mut headers, VERSION_HEADER, version);
    append_header(&mut headers, METHOD_HEADER, method);
    append_header(&mut headers, NAME_HEADER, name);
    if method == CALL_TOOL
        && let Some(tool) = tools.iter().find(|tool| tool["name"] == *name)
    {
        let arguments = &params["arguments"];
        for (header, value) in header_arguments(tool, &arguments) {
            append_header(&mut headers, &header, &value);
        }
    }
    headers
}

/// The header name and the value of each argument that the tool's schema marks with `x-mcp-header`.
/// Few tools mark any, and `arguments` is dereferenced only for those, so it may be parsed lazily.
pub fn header_arguments(
    tool: &Value,
    arguments: &impl Deref<Target = Value>,
) -> Vec<(String, Value)> {
    let mut found = Vec::new();
    // Each schema comes with the keys that lead to its value in the arguments.
    let mut to_visit = vec![(&tool["inputSchema"], Vec::new())];
    while let Some((schema, path)) = to_visit.pop() {
        if let Some(name) = schema["x-mcp-header"].as_str() {
            let value = value_at(arguments, &path);
            found.push((format!("mcp-param-{name}"), value.clone()));
        }
        let Some(properties) = schema["properties"].as_object() else {
            continue;
        };
        for (key, property_schema) in properties {
            let property_path = [path.as_slice(), &[key.as_str()]].concat();
            to_visit.push((property_schema, property_path));
        }
    }
    found
}

fn value_at<'a>(root: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(root, |value, key| &value[key])
}

/// Adds a header, unless its value is null or its name is not valid.
fn append_header(headers: &mut HeaderMap, name: &str, value: &Value) {
    let text = match value {
        Value::Null => return,
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    if let Ok(name) = HeaderName::try_from(name)
        && let Ok(value) = HeaderValue::try_from(encode_header(text))
    {
        headers.append(name, value);
    }
}
