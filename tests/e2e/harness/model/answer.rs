//! What a script answers, in terms that every API has.

use std::sync::{Arc, atomic::AtomicBool};

use serde_json::{Value, json};

use super::{Frame, Request};

pub type Quirk = fn(&mut Vec<Frame>, &Request);

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub reasoning: Option<String>,
    /// What the server signs or encrypts its reasoning as, where the API has that.
    pub signature: Option<String>,
    pub text: String,
    pub calls: Vec<(String, Value)>,
    pub usage: Usage,
    /// What one server does to the usual stream of its API, in order.
    pub quirks: &'static [Quirk],
    pub(super) hit_output_limit: bool,
    pub(super) hold: Option<Hold>,
    pub(super) error_in_stream: Option<String>,
    pub(super) events: Option<Vec<Value>>,
    /// A status and a body to send as they are.
    pub(super) raw: Option<(u16, Value)>,
    pub(super) retry_after: Option<u64>,
    pub(super) cut: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// This includes the cached tokens.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

impl Default for Usage {
    fn default() -> Self {
        Self {
            input: 100,
            cached: 0,
            output: 10,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Hold {
    pub after_words: usize,
    pub release: Arc<AtomicBool>,
}

impl Answer {
    pub fn text(text: impl Into<String>) -> Self {
        Self::default().and_text(text)
    }

    pub fn tool(name: impl Into<String>, arguments: Value) -> Self {
        Self::default().and_tool(name, arguments)
    }

    /// Reasoning, in the API's own form. It comes before any text and calls.
    pub fn reasoning(text: impl Into<String>) -> Self {
        Self {
            reasoning: Some(text.into()),
            ..Self::default()
        }
    }

    /// More text in the same answer. It comes before any calls.
    pub fn and_text(mut self, text: impl Into<String>) -> Self {
        self.text += &text.into();
        self
    }

    /// One more call in the same answer.
    pub fn and_tool(mut self, name: impl Into<String>, arguments: Value) -> Self {
        self.calls.push((name.into(), arguments));
        self
    }

    /// In place of 100 tokens in and 10 out.
    pub fn usage(mut self, input: u64, output: u64) -> Self {
        self.usage.input = input;
        self.usage.output = output;
        self
    }

    /// So many of the input tokens were read from the cache.
    pub fn cached(mut self, tokens: u64) -> Self {
        self.usage.cached = tokens;
        self
    }

    /// The answer ends because it reached the output limit.
    pub fn stop_reason_length(mut self) -> Self {
        self.hit_output_limit = true;
        self
    }

    /// The stream stays open and silent after so many words of text, until `release` is set.
    pub fn held(mut self, after_words: usize, release: Arc<AtomicBool>) -> Self {
        self.hold = Some(Hold {
            after_words,
            release,
        });
        self
    }

    /// A body that is not JSON becomes the message of an error object.
    pub fn error(status: u16, body: impl ToString) -> Self {
        let body = body.to_string();
        let wrap = |_| json!({"type": "error", "error": {"type": "invalid_request_error", "message": body}});
        Self::raw(status, serde_json::from_str(&body).unwrap_or_else(wrap))
    }

    /// Status 200 and some text, and then the API's event for an error of the server.
    pub fn error_in_stream(message: impl Into<String>) -> Self {
        Self {
            error_in_stream: Some(message.into()),
            ..Self::text("This answer ends in an error.")
        }
    }

    /// These events as they are, in the API's framing. On Chat Completions, `[DONE]` follows them.
    pub fn events(events: Vec<Value>) -> Self {
        Self {
            events: Some(events),
            ..Self::default()
        }
    }

    /// One JSON document, even if a stream was asked for.
    pub fn raw(status: u16, body: Value) -> Self {
        Self {
            raw: Some((status, body)),
            ..Self::default()
        }
    }

    pub fn retry_after(status: u16, seconds: u64) -> Self {
        Self {
            retry_after: Some(seconds),
            ..Self::error(status, "slow down")
        }
    }

    /// The response breaks off midway.
    pub fn cut() -> Self {
        Self {
            cut: true,
            ..Self::text("This answer never arrives whole.")
        }
    }

    pub(super) fn signature(&self) -> &str {
        self.signature.as_deref().unwrap_or("c2lnbmVk")
    }

    /// Which of an API's three words says why this answer ends.
    pub(super) fn stop_reason<'a>(&self, done: &'a str, calls: &'a str, limit: &'a str) -> &'a str {
        if self.hit_output_limit {
            limit
        } else if self.calls.is_empty() {
            done
        } else {
            calls
        }
    }
}
