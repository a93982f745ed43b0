//! The HTTP headers of a client's request. From 2026-07-28, headers repeat parts of the body so
//! that routers need not parse it, and they must agree with the body.

use hyper::{HeaderMap, header::ACCEPT};
use serde_json::Value;

use super::{message::Message, revision};
use crate::mcp::{
    protocol::{
        CALL_TOOL, EVENT_STREAM, METHOD_HEADER, NAME_HEADER, SESSION_HEADER, VERSION_HEADER,
        decode_header,
    },
    rpc,
};

const MAX_SESSION_SIZE: usize = 128;

/// The session that the client names. One that is too long is ignored.
pub fn session(headers: &HeaderMap) -> Option<&str> {
    text(headers, SESSION_HEADER).filter(|session| session.len() <= MAX_SESSION_SIZE)
}

pub fn accepts_event_stream(headers: &HeaderMap) -> bool {
    text(headers, ACCEPT.as_str()).is_some_and(|accept| accept.contains(EVENT_STREAM))
}

/// Whether the headers name a revision in which each request stands alone.
pub fn is_stateless(headers: &HeaderMap) -> bool {
    revision::is_stateless(text(headers, VERSION_HEADER))
}

/// Checks the headers against a message. The headers that repeat a tool's arguments depend on the
/// tool's schema, and are left to [`check_arguments`].
pub fn check(headers: &HeaderMap, message: &Message) -> Result<(), Value> {
    let version = text(headers, VERSION_HEADER);
    let (Some(_), Some(method)) = (&message.id, &message.method) else {
        return revision::check_supported(version);
    };
    if message.is_stateless() {
        return check_stateless_request(headers, method, message);
    }
    revision::check_supported(version)?;
    let meta_is_missing = revision::is_stateless(version) && message.params.meta.version.is_none();
    // An `initialize` is not refused. Its answer names the revision that we prefer.
    if meta_is_missing && !message.is_initialize() {
        return Err(revision::incomplete_meta_error());
    }
    Ok(())
}

/// The tool that `message` calls, if its revision repeats arguments in headers.
pub fn tool_to_check(message: &Message) -> Option<&str> {
    if message.id.is_some() && message.is_stateless() && message.is_tool_call() {
        message.params.name.as_deref()
    } else {
        None
    }
}

/// `expected` holds the name of each header, and the value of the argument that it repeats.
pub fn check_arguments(headers: &HeaderMap, expected: &[(String, Value)]) -> Result<(), Value> {
    for (name, argument) in expected {
        if !repeats(text(headers, name), argument) {
            return Err(mismatch_error(name));
        }
    }
    Ok(())
}

fn check_stateless_request(
    headers: &HeaderMap,
    method: &str,
    request: &Message,
) -> Result<(), Value> {
    let params = &request.params;
    if text(headers, VERSION_HEADER) != params.meta.version.as_deref() {
        return Err(mismatch_error(VERSION_HEADER));
    }
    request.check_meta()?;
    if text(headers, METHOD_HEADER) != Some(method) {
        return Err(mismatch_error(METHOD_HEADER));
    }
    let name = match method {
        CALL_TOOL | "prompts/get" => params.name.as_deref(),
        "resources/read" => params.uri.as_deref(),
        _ => None,
    };
    if name.is_some()
        && text(headers, NAME_HEADER)
            .and_then(decode_header)
            .as_deref()
            != name
    {
        return Err(mismatch_error(NAME_HEADER));
    }
    Ok(())
}

/// Whether a header has the value of an argument. An argument that is null must have no header.
fn repeats(header: Option<&str>, argument: &Value) -> bool {
    let Some(header) = header else {
        return argument.is_null();
    };
    let Some(header) = decode_header(header) else {
        return false;
    };
    match argument {
        Value::String(text) => header == *text,
        Value::Number(number) => header.parse().ok() == number.as_f64(),
        Value::Bool(flag) => header.parse() == Ok(*flag),
        Value::Null | Value::Array(_) | Value::Object(_) => false,
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn mismatch_error(header: &str) -> Value {
    let reason = format!("the header {header} must match the body");
    rpc::error(rpc::HEADER_MISMATCH, &reason)
}
