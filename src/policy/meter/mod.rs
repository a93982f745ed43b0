//! The tokens of a model call, read from its response as that passes by.

use std::{sync::LazyLock, time::Duration};

use memchr::memmem;
use regex::bytes::Regex;
use serde::{Deserialize, de::IgnoredAny};

use crate::wire::usage::{ReportedUsage, Tokens};

/// A response that is not a stream of events is kept up to this size, to be read when it is whole.
const MAX_DOCUMENT: usize = 8 << 20;

/// For estimates, where a server reports nothing.
const BYTES_PER_TOKEN: u64 = 4;

/// A high guess of how fast a model writes, for a call whose caller hung up.
const TOKENS_PER_SECOND: f64 = 250.0;

/// How long a provider is taken to go on writing after the caller has hung up.
const TIME_TO_STOP: Duration = Duration::from_secs(1);

/// An event that holds none of these has no counts and does not end its stream, so it need not be
/// parsed.
const WORDS_OF_INTEREST: [&[u8]; 6] = [
    b"_tokens\"",
    b"eval_count\"",
    b"\"error\"",
    b"message_stop",
    b"response.completed",
    b"response.incomplete",
];

/// The types of the events that a server may send although its model has written nothing.
const EVENTS_WITHOUT_OUTPUT: [&str; 7] = [
    "ping",
    "keepalive",
    "message_start",
    "response.created",
    "response.queued",
    "response.in_progress",
    "response.failed",
];

const LAST_EVENTS: [&str; 4] = [
    "message_stop",
    "response.completed",
    "response.incomplete",
    "response.failed",
];

/// Says why the model stopped. Some servers send no last event after it.
static STOP_REASON: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)"(finish|stop|done)_reason" *: *"\w"#).expect("the pattern is valid")
});

/// How the response ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ResponseEnd {
    Complete,
    /// The server failed or went silent, or the connection to it broke.
    Broken,
    /// The caller hung up.
    Abandoned,
}

/// What a call is billed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reading {
    pub tokens: Tokens,
    /// These are not the counts that the server reported.
    pub estimated: bool,
}

/// The fields that tell what kind of event this is, in any of the protocols.
#[derive(Default, Deserialize)]
#[serde(default)]
struct EventHead {
    r#type: String,
    error: Option<IgnoredAny>,
    /// Ollama sets this on its last line.
    done: bool,
    // An answer that is not streamed has one of these.
    content: Option<IgnoredAny>,
    output: Option<IgnoredAny>,
    choices: Option<IgnoredAny>,
    input_tokens: Option<IgnoredAny>,
}

impl EventHead {
    fn read(json: &[u8]) -> Self {
        serde_json::from_slice(json).unwrap_or_default()
    }

    fn is_whole_answer(&self) -> bool {
        let fields = [self.content, self.output, self.choices, self.input_tokens];
        self.done || fields.iter().any(Option::is_some)
    }

    fn is_error(&self) -> bool {
        self.error.is_some() || self.r#type == "error"
    }

    fn is_output(&self) -> bool {
        !self.is_error() && !EVENTS_WITHOUT_OUTPUT.contains(&self.r#type.as_str())
    }

    fn end(&self) -> Option<ResponseEnd> {
        if self.is_error() {
            return Some(ResponseEnd::Broken);
        }
        let is_last = self.done || LAST_EVENTS.contains(&self.r#type.as_str());
        is_last.then_some(ResponseEnd::Complete)
    }
}

pub struct Meter {
    request_bytes: u64,
    /// The most output that the request asked for.
    max_output_tokens: u64,
    /// The provider goes on to the end of its answer, even if the caller hangs up.
    cannot_be_stopped: bool,
    reported: ReportedUsage,
    /// The events since the model began to write.
    events: u64,
    /// The size of those events, or of a response that is not made of events.
    output_bytes: u64,
    /// The lines so far of a response that is one JSON document on several lines.
    document: Vec<u8>,
    /// The end that the stream itself told of. After that, a client may well hang up.
    announced_end: Option<ResponseEnd>,
    /// The model has written all of its answer.
    has_stopped: bool,
}

impl Meter {
    pub fn new(request_bytes: usize, max_output_tokens: u32) -> Self {
        Self {
            request_bytes: request_bytes as u64,
            max_output_tokens: max_output_tokens.into(),
            cannot_be_stopped: false,
            reported: ReportedUsage::default(),
            events: 0,
            output_bytes: 0,
            document: Vec::new(),
            announced_end: None,
            has_stopped: false,
        }
    }

    /// For a call whose answer is not streamed.
    pub fn unstreamed(self) -> Self {
        Self {
            cannot_be_stopped: true,
            ..self
        }
    }

    /// Reads the next part of the response, which must be whole lines.
    pub fn read(&mut self, lines: &[u8]) {
        self.has_stopped |= STOP_REASON.is_match(lines);
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            self.read_line(line);
        }
    }

    fn read_line(&mut self, line: &[u8]) {
        let data = line.strip_prefix(b"data:").unwrap_or(line).trim_ascii();
        if data.is_empty() || line.starts_with(b":") || line.starts_with(b"event:") {
            return;
        }
        let in_document = !self.document.is_empty();
        if data == b"[DONE]" {
            self.announced_end.get_or_insert(ResponseEnd::Complete);
        } else if !in_document && data.starts_with(b"{") && data.ends_with(b"}") {
            self.has_stopped |= line.starts_with(b"{") && EventHead::read(data).is_whole_answer();
            self.read_event(data);
        } else if in_document || data.starts_with(b"{") {
            self.output_bytes += line.len() as u64;
            if !line.starts_with(b"data:") && self.document.len() < MAX_DOCUMENT {
                self.document.extend(line);
            }
        }
    }

    fn read_event(&mut self, json: &[u8]) {
        let has_word = |word: &&[u8]| memmem::find(json, word).is_some();
        if self.events == 0 || WORDS_OF_INTEREST.iter().any(has_word) {
            self.reported.merge(ReportedUsage::read_bytes(json));
            let head = EventHead::read(json);
            self.announced_end = self.announced_end.or(head.end());
            if !head.is_output() {
                return;
            }
        }
        self.events += 1;
        self.output_bytes += json.len() as u64;
    }

    /// Whether the response so far holds an answer to its end. A stream can be closed too early, and
    /// a network's login page comes with the status 200 too.
    pub fn has_whole_answer(&self) -> bool {
        self.has_stopped
            || self.announced_end == Some(ResponseEnd::Complete)
            || EventHead::read(&self.document).is_whole_answer()
    }

    /// What to bill for a call that ran for `duration`. What the server did not report, or had not
    /// yet reported when the response was cut, is estimated. A call that failed before the server
    /// reported or wrote anything is not billed.
    pub fn total(&self, end: ResponseEnd, duration: Duration) -> Option<Reading> {
        let end = self.announced_end.unwrap_or(end);
        let mut reported = self.reported;
        reported.merge(ReportedUsage::read_bytes(&self.document));
        let is_unanswered = self.output_bytes == 0 && reported.tokens().total() == 0;
        if is_unanswered && end != ResponseEnd::Abandoned {
            return None;
        }
        let so_far = reported.tokens().output.max(self.output_seen());
        let output = match end {
            ResponseEnd::Complete => reported.output().unwrap_or(so_far),
            ResponseEnd::Broken => so_far,
            // The model may have reasoned all that time without showing it.
            ResponseEnd::Abandoned => so_far.max(self.output_possible_in(duration)),
        };
        let estimated_input = self.request_bytes / BYTES_PER_TOKEN;
        let tokens = Tokens {
            input: reported.input().unwrap_or(estimated_input),
            output,
            ..reported.tokens()
        };
        Some(Reading {
            tokens,
            estimated: tokens != reported.tokens(),
        })
    }

    /// An estimate of the tokens in the response so far. A stream has about one in each event.
    fn output_seen(&self) -> u64 {
        if self.events > 1 {
            self.events
        } else {
            self.output_bytes / BYTES_PER_TOKEN
        }
    }

    fn output_possible_in(&self, duration: Duration) -> u64 {
        if self.cannot_be_stopped {
            return self.max_output_tokens;
        }
        let tokens = (duration + TIME_TO_STOP).as_secs_f64() * TOKENS_PER_SECOND;
        self.max_output_tokens.min(tokens as u64)
    }
}

#[cfg(test)]
mod tests;
