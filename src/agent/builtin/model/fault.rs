//! Why a model gave no answer. Servers agree on no error codes, so their words are read.

use std::time::Duration;

use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

use crate::{
    agent::Failed,
    wire::{REFUSAL_HEADER, text::keep_ends},
};

pub struct Fault {
    /// Absent when the host refused the request, which is final.
    status: Option<StatusCode>,
    message: String,
    pub retry_after: Duration,
}

impl Fault {
    pub fn new(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let message = [&json["error"]["message"], &json["error"], &json["message"]]
            .into_iter()
            .find_map(Value::as_str);
        Self {
            status: (!headers.contains_key(REFUSAL_HEADER)).then_some(status),
            message: keep_ends(message.unwrap_or(body).trim(), 600),
            retry_after: retry_after(headers).unwrap_or_default(),
        }
    }

    pub fn broken(message: &str) -> Self {
        Self {
            status: Some(StatusCode::BAD_GATEWAY),
            message: message.into(),
            retry_after: Duration::ZERO,
        }
    }

    fn says(&self, phrases: &[&str]) -> bool {
        let message = self.message.to_lowercase();
        self.status.is_some() && phrases.iter().any(|phrase| message.contains(phrase))
    }

    fn is(&self, codes: &[u16]) -> bool {
        self.status
            .is_some_and(|status| codes.contains(&status.as_u16()))
    }

    /// Whether the same request may succeed later. A success that we could not read was cut short.
    pub fn may_pass(&self) -> bool {
        let passing = self.is(&[200, 408, 409, 429])
            || self.status.is_some_and(|status| status.is_server_error());
        passing && !self.refuses_tools() && !self.refuses_images() && !self.too_long()
    }

    /// Whether something in the request is at fault, rather than the key, the model's name or the server.
    pub fn refuses_request(&self) -> bool {
        self.is(&[400, 422]) || self.too_long()
    }

    pub fn too_long(&self) -> bool {
        self.is(&[413])
            || self.says(&["is too long", "request too large"])
            || self.says(&[
                "context length",
                "context size",
                "context window",
                "context limit",
            ])
    }

    pub fn refuses_tools(&self) -> bool {
        self.says(&[
            "not support tool",
            "not support function",
            "support tool use",
            "tools is not supported",
            "tools are not supported",
            "calling is not supported",
            "enable-auto-tool-choice",
            "tools param requires",
        ])
    }

    /// Whether the images, if the request had any, are the likeliest cause.
    pub fn refuses_images(&self) -> bool {
        let named = self.says(&["image", "vision", "multimodal"])
            && self.says(&["support", "missing data"]);
        named || self.is(&[413]) || (self.refuses_request() && !self.too_long())
    }

    pub fn wants_max_completion_tokens(&self) -> bool {
        self.says(&["max_completion_tokens"])
    }
}

/// In seconds, or as a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get("retry-after")?.to_str().ok()?;
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => jiff::fmt::rfc2822::parse(value)
            .ok()?
            .timestamp()
            .duration_since(jiff::Timestamp::now())
            .try_into()
            .ok(),
    }
}

impl From<Fault> for Failed {
    fn from(fault: Fault) -> Self {
        let retry = fault.may_pass();
        let reason = match fault.status {
            None => fault.message,
            Some(status) if status.is_success() => {
                format!("the model's answer cannot be read: {}", fault.message)
            }
            Some(status) => format!(
                "the model's server answered {}: {}",
                status.as_u16(),
                fault.message
            ),
        };
        Self { reason, retry }
    }
}
