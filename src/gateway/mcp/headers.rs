//! From 2026-07-28, headers repeat parts of the body for the sake of routers, and must agree with it.

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::HeaderMap;
use serde_json::Value;

use super::{
    Client,
    message::{
        Message, {self},
    },
};
use crate::mcp::rpc;

pub const VERSION: &str = "mcp-protocol-version";

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn decoded(header: &str) -> Option<String> {
    match header
        .strip_prefix("=?base64?")
        .and_then(|rest| rest.strip_suffix("?="))
    {
        Some(wrapped) => String::from_utf8(BASE64_STANDARD.decode(wrapped).ok()?).ok(),
        None => Some(header.into()),
    }
}

fn agrees(header: Option<&str>, value: &Value) -> bool {
    match (header.map(decoded), value) {
        (Some(Some(header)), Value::String(text)) => header == *text,
        (Some(Some(header)), Value::Number(number)) => header.parse().ok() == number.as_f64(),
        (Some(Some(header)), Value::Bool(flag)) => header.parse() == Ok(*flag),
        (header, value) => header.is_none() && value.is_null(),
    }
}

impl Client {
    pub(super) async fn check_headers(
        &self,
        headers: &HeaderMap,
        message: &Message,
    ) -> Result<(), Value> {
        let (version, params) = (text(headers, VERSION), &message.params);
        let Some(method) = message.method.as_deref().filter(|_| message.id.is_some()) else {
            return message::check_version(version);
        };
        if !message.is_stateless() {
            message::check_version(version)?;
            // An `initialize` is answered with the revision that we would rather speak.
            let lacking = message::is_stateless(version)
                && params.meta.version.is_none()
                && method != "initialize";
            return if lacking {
                Err(message::incomplete())
            } else {
                Ok(())
            };
        }
        let mismatch = |name: &str| {
            Err(rpc::error(
                rpc::HEADER_MISMATCH,
                &format!("the header {name} must match the body"),
            ))
        };
        if version != params.meta.version.as_deref() {
            return mismatch(VERSION);
        }
        message.check_meta()?;
        if text(headers, "mcp-method") != Some(method) {
            return mismatch("mcp-method");
        }
        let subject = match method {
            "tools/call" | "prompts/get" => params.name.as_deref(),
            "resources/read" => params.uri.as_deref(),
            _ => None,
        };
        if subject.is_some() && text(headers, "mcp-name").and_then(decoded).as_deref() != subject {
            return mismatch("mcp-name");
        }
        let Some(tool) = subject.filter(|_| method == "tools/call") else {
            return Ok(());
        };
        let arguments = params.arguments.as_ref().map_or("{}", |raw| raw.get());
        let repeated = self
            .gateway
            .dispatcher
            .header_arguments(&self.caller, tool, arguments)
            .await
            .unwrap_or_default();
        let wrong = repeated
            .iter()
            .find(|(name, value)| !agrees(text(headers, name), value));
        wrong.map_or(Ok(()), |(name, _)| mismatch(name))
    }
}
