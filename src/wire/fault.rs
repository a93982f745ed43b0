//! Reads the errors of a model's server. The engine recovers by their cause, and the host judges by
//! it whether the model is available.

use std::{fmt, time::Duration};

use hyper::HeaderMap;
use jiff::{Timestamp, fmt::rfc2822};
use serde_json::Value;

use super::{REFUSAL_HEADER, cause::Cause, json::repair, text::keep_ends};

/// The type of the errors that the model proxy itself writes.
pub const HOST_ERROR_TYPE: &str = "nonnaclaw_error";

/// Starts the proxy's error for a server that has gone silent.
pub const SILENCE: &str = "the model's server sent nothing for";

const MAX_MESSAGE_BYTES: usize = 600;

/// Where servers put the text of an error, the most exact first.
const MESSAGE_POINTERS: [&str; 7] = [
    "/error/metadata/raw",
    "/error/message",
    "/response/error/message",
    "/x_groq/error",
    "/error",
    "/message",
    "/detail",
];

#[derive(Debug, Clone)]
pub struct Fault {
    pub cause: Cause,
    /// A whole clause, with the server's own words.
    pub description: String,
    /// How long the server asked us to wait.
    pub retry_after: Duration,
    /// The server failed at its work, and did not say that it is full or away. The cause can then
    /// be the request.
    pub may_be_the_request: bool,
}

impl Fault {
    pub fn new(cause: Cause, description: impl Into<String>) -> Self {
        Self {
            cause,
            description: description.into(),
            retry_after: Duration::ZERO,
            may_be_the_request: matches!(cause, Cause::GarbledCall | Cause::Silent),
        }
    }

    /// Reads a response whose status is not a success.
    pub fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let json = serde_json::from_str(&repair(body.as_bytes())).unwrap_or_default();
        let intro = format!("the model's server answered {status}");
        let mut fault = Self::read(Some(status), &intro, &json, body);
        if headers.contains_key(REFUSAL_HEADER) {
            fault.cause = Cause::RefusedByHost;
        }
        fault.retry_after = parse_retry_after(headers).unwrap_or_default();
        fault
    }

    /// The error that an event of a stream reports, if it is one.
    pub fn from_event(event: &str) -> Option<Self> {
        if !event.contains(r#""error""#) {
            return None;
        }
        let json: Value = serde_json::from_str(&repair(event.as_bytes())).ok()?;
        let errors = [
            &json["error"],
            &json["response"]["error"],
            &json["x_groq"]["error"],
        ];
        if json["type"] != "error" && errors.iter().all(|error| error.is_null()) {
            return None;
        }
        let code = json["error"]["code"].as_u64().filter(|code| *code >= 400);
        let status = code.and_then(|code| code.try_into().ok());
        Some(Self::read(
            status,
            "the model's server broke off",
            &json,
            event,
        ))
    }

    fn read(status: Option<u16>, intro: &str, json: &Value, body: &str) -> Self {
        // One vendor wraps its error in a list.
        let json = json.get(0).unwrap_or(json);
        let message = MESSAGE_POINTERS
            .iter()
            .find_map(|pointer| json.pointer(pointer)?.as_str())
            .unwrap_or(body);
        let message = keep_ends(message.trim(), MAX_MESSAGE_BYTES);
        let error = json.get("error").unwrap_or(json);
        if error["type"] == HOST_ERROR_TYPE {
            let cause = match status {
                _ if message.starts_with(SILENCE) => Cause::Silent,
                Some(401) => Cause::BadKey,
                _ => Cause::Busy,
            };
            return Self::new(cause, message);
        }
        let text = format!(
            "{message} {} {}",
            error["code"], error["details"]["error_code"]
        );
        let mut fault = Self::new(Cause::of(status, &text), format!("{intro}: {message}"));
        fault.may_be_the_request |= fault.cause == Cause::Busy
            && matches!(status, None | Some(500))
            && !text.to_lowercase().contains("overload");
        fault
    }

    /// The description, less our own introduction.
    pub fn servers_words(&self) -> &str {
        self.description.split_once(": ").unwrap_or_default().1
    }

    /// The place in the request of the tool that the error points to, as in `tools.12.input_schema`.
    pub fn tool_index(&self) -> Option<usize> {
        let words: Vec<_> = self.words().collect();
        ["function_declarations", "tools"].iter().find_map(|list| {
            let mut pairs = words.windows(2).filter(|pair| pair[0] == *list);
            pairs.find_map(|pair| pair[1].parse().ok())
        })
    }

    /// The names and numbers in the server's own words.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.servers_words()
            .split(|c: char| !c.is_alphanumeric() && !"-_".contains(c))
    }

    /// The whole numbers in the server's own words, such as a limit that it names.
    pub fn numbers(&self) -> impl Iterator<Item = u32> {
        self.words().filter_map(|word| word.parse().ok())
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

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.cause == Cause::ToolsNeedResponses {
            f.write_str("this model needs api = \"openai-responses\"; ")?;
        }
        f.write_str(&self.description)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_read_in_each_servers_shape() {
        for (body, cause) in [
            (
                r#"[{"error":{"message":"Please pass a valid API key"}}]"#,
                Cause::BadKey,
            ),
            (
                r#"{"error":{"message":"Provider returned error","metadata":{"raw":"prompt is too long"}}}"#,
                Cause::TooLong,
            ),
            (
                r#"{"error":{"message":"No.","code":"project_spend_limit_exceeded"}}"#,
                Cause::NoCredit,
            ),
            (
                r#"{"detail":[{"loc":["body","stream_options"]}]}"#,
                Cause::Streaming,
            ),
            (r#"{"error":"m does not support tools"}"#, Cause::NoTools),
        ] {
            assert_eq!(
                Fault::from_response(400, &HeaderMap::new(), body).cause,
                cause,
                "{body}"
            );
        }
    }

    #[test]
    fn only_an_error_event_is_a_fault() {
        for (event, cause) in [
            (
                r#"{"type":"error","error":{"message":"Overloaded"}}"#,
                Some(Cause::Busy),
            ),
            (
                r#"{"type":"error","message":"No.","code":"context_length_exceeded"}"#,
                Some(Cause::TooLong),
            ),
            (
                r#"{"type":"response.failed","response":{"error":{"message":"Oh."}}}"#,
                Some(Cause::Busy),
            ),
            (
                r#"{"error":{"code":402,"message":"Pay."}}"#,
                Some(Cause::NoCredit),
            ),
            (
                r#"{"type":"response.created","response":{"error":null}}"#,
                None,
            ),
            (r#"{"delta":{"text":"error"}}"#, None),
        ] {
            assert_eq!(
                Fault::from_event(event).map(|fault| fault.cause),
                cause,
                "{event}"
            );
        }
    }
}
