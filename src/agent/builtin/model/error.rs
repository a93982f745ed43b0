//! Why a model gave no answer. Servers do not agree on error codes, so their messages are read too.

use std::{fmt, time::Duration};

use jiff::{Timestamp, fmt::rfc2822};
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

use crate::{
    agent::engine::Failure,
    wire::{REFUSAL_HEADER, text::keep_ends},
};

const MAX_MESSAGE_BYTES: usize = 600;

const TOO_LONG_PHRASES: [&str; 6] = [
    "is too long",
    "request too large",
    "context length",
    "context size",
    "context window",
    "context limit",
];

const NO_TOOLS_PHRASES: [&str; 8] = [
    "not support tool",
    "not support function",
    "support tool use",
    "tools is not supported",
    "tools are not supported",
    "calling is not supported",
    "enable-auto-tool-choice",
    "tools param requires",
];

pub struct ModelError {
    /// This is absent when the host refused the request, which is final.
    status: Option<StatusCode>,
    message: String,
    /// How long the server asked us to wait.
    pub retry_after: Duration,
}

impl ModelError {
    pub fn from_response(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let message = [&json["error"]["message"], &json["error"], &json["message"]]
            .into_iter()
            .find_map(Value::as_str)
            .unwrap_or(body);
        let refused_by_host = headers.contains_key(REFUSAL_HEADER);
        Self {
            status: (!refused_by_host).then_some(status),
            message: keep_ends(message.trim(), MAX_MESSAGE_BYTES),
            retry_after: parse_retry_after(headers).unwrap_or_default(),
        }
    }

    /// The error for a response that did not arrive whole.
    pub fn transport(message: &str) -> Self {
        Self {
            status: Some(StatusCode::BAD_GATEWAY),
            message: message.into(),
            retry_after: Duration::ZERO,
        }
    }

    /// Whether the same request may succeed later.
    pub fn is_temporary(&self) -> bool {
        let has_temporary_status = self.has_status(&[
            // A success that we could not read was cut short.
            StatusCode::OK,
            StatusCode::REQUEST_TIMEOUT,
            StatusCode::CONFLICT,
            StatusCode::TOO_MANY_REQUESTS,
        ]);
        let is_server_error = self.status.is_some_and(|status| status.is_server_error());
        let blames_request = self.refuses_tools() || self.refuses_images() || self.is_too_long();
        (has_temporary_status || is_server_error) && !blames_request
    }

    /// Whether the cause is in the request, and is not the key, the model's name or the server.
    pub fn refuses_request(&self) -> bool {
        self.has_status(&[StatusCode::BAD_REQUEST, StatusCode::UNPROCESSABLE_ENTITY])
            || self.is_too_long()
    }

    pub fn is_too_long(&self) -> bool {
        self.has_status(&[StatusCode::PAYLOAD_TOO_LARGE]) || self.mentions_any(&TOO_LONG_PHRASES)
    }

    pub fn refuses_tools(&self) -> bool {
        self.mentions_any(&NO_TOOLS_PHRASES)
    }

    /// Whether the images, if the request had any, are the most likely cause.
    pub fn refuses_images(&self) -> bool {
        let names_images = self.mentions_any(&["image", "vision", "multimodal"])
            && self.mentions_any(&["support", "missing data"]);
        names_images
            || self.has_status(&[StatusCode::PAYLOAD_TOO_LARGE])
            || (self.refuses_request() && !self.is_too_long())
    }

    pub fn wants_max_completion_tokens(&self) -> bool {
        self.mentions_any(&["max_completion_tokens"])
    }

    /// Whether the model's server, and not the host, used one of the phrases.
    fn mentions_any(&self, phrases: &[&str]) -> bool {
        let message = self.message.to_lowercase();
        self.status.is_some() && phrases.iter().any(|phrase| message.contains(phrase))
    }

    fn has_status(&self, statuses: &[StatusCode]) -> bool {
        self.status.is_some_and(|status| statuses.contains(&status))
    }
}

/// The header holds a number of seconds, or a date.
fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get("retry-after")?.to_str().ok()?;
    if let Ok(seconds) = value.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let time = rfc2822::parse(value).ok()?.timestamp();
    time.duration_since(Timestamp::now()).try_into().ok()
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let message = &self.message;
        match self.status {
            None => f.write_str(message),
            Some(status) if status.is_success() => {
                write!(f, "the model's answer cannot be read: {message}")
            }
            Some(status) => {
                let code = status.as_u16();
                write!(f, "the model's server answered {code}: {message}")
            }
        }
    }
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self {
            reason: error.to_string(),
            retry: error.is_temporary(),
        }
    }
}
