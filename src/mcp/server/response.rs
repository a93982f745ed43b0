//! Builds the messages that go to a client. A result is passed on as its server wrote it.

use std::collections::HashMap;

use bytes::Bytes;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::message::Message;
use crate::mcp::call::RawJson;

/// A response is this, the id, one of the two keys below, its value, and a closing brace.
const BEFORE_ID: &[u8] = br#"{"jsonrpc":"2.0","id":"#;
const RESULT_KEY: &[u8] = br#","result":"#;
const ERROR_KEY: &[u8] = br#","error":"#;

/// From 2026-07-28, the results of these methods say how long they may be cached.
const CACHEABLE_METHODS: [&str; 6] = [
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
];

/// The fields that 2026-07-28 requires of every result, each with its default as JSON text.
const REQUIRED_FIELDS: &[(&str, &str)] = &[("resultType", r#""complete""#)];

/// The further fields that it requires of the result of a cacheable method.
const CACHE_FIELDS: &[(&str, &str)] = &[("ttlMs", "0"), ("cacheScope", r#""private""#)];

pub fn result(request: &Message, mut result: RawJson) -> Bytes {
    if request.is_stateless() {
        result = with_required_fields(request, result);
    }
    build(request, RESULT_KEY, &result)
}

pub fn error(request: &Message, error: Value) -> Bytes {
    build(request, ERROR_KEY, &error.into())
}

/// Joins the responses to the requests of a batch.
pub fn batch(responses: Vec<Bytes>) -> Bytes {
    let items = responses.join(b",".as_slice());
    [b"[", items.as_slice(), b"]"].concat().into()
}

pub fn notification(method: &str, params: &Value) -> Bytes {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
        .to_string()
        .into()
}

/// The error code in our response to `request`, if that is an error. A result is not parsed.
pub fn error_code(request: &Message, response: &[u8]) -> Option<i64> {
    let id = request.id.as_ref()?.get();
    let after_id = response.get(BEFORE_ID.len() + id.len()..)?;
    let error = after_id.strip_prefix(ERROR_KEY)?.strip_suffix(b"}")?;
    let error: Value = serde_json::from_slice(error).ok()?;
    error["code"].as_i64()
}

fn build(request: &Message, key: &[u8], value: &RawJson) -> Bytes {
    let id = request.id.as_ref().map_or("null", |id| id.get());
    [BEFORE_ID, id.as_bytes(), key, &value.0, b"}"]
        .concat()
        .into()
}

/// Adds, at the front of a result, the fields that a stateless client requires and that an older
/// server leaves out.
fn with_required_fields(request: &Message, result: RawJson) -> RawJson {
    let Ok(present) = result.parse::<HashMap<String, IgnoredAny>>() else {
        return result;
    };
    let is_cacheable = CACHEABLE_METHODS
        .iter()
        .any(|method| request.has_method(method));
    let cache_fields = if is_cacheable { CACHE_FIELDS } else { &[] };
    let missing: Vec<_> = REQUIRED_FIELDS
        .iter()
        .chain(cache_fields)
        .filter(|(key, _)| !present.contains_key(*key))
        .map(|(key, value)| format!(r#""{key}":{value}"#))
        .collect();
    let added = missing.join(",");
    let separator = if missing.is_empty() || present.is_empty() {
        ""
    } else {
        ","
    };
    let after_brace = &result.0[1..];
    let parts = [b"{", added.as_bytes(), separator.as_bytes(), after_brace];
    RawJson(parts.concat().into())
}
