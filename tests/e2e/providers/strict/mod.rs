//! Strict servers: a provider's known rules in front of a scripted model, and its way of streaming.
//!
//! The rules come from SDKs, source code and public reports. No hosted API was asked. Where the
//! sources disagree, the stricter one counts.

/// Refuses the request with status 400 unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::providers::strict::Refusal::bad(format!($($message)+)));
        }
    };
}

pub mod anthropic;
pub mod binding;
mod chat;
pub mod compatible;
pub mod gemini;
pub mod local;
pub mod mistral;
pub mod openai;
mod quirks;
pub mod schema;

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};
use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::{
    Answer, KEY, Model, Request,
    model::{Api, Quirk},
};

/// What every strict model thinks before it answers.
pub const THOUGHT: &str = "Let me think privately about this.";

const BYTES_PER_TOKEN: u64 = 4;

pub type Check = Result<(), Refusal>;

#[derive(Clone, Copy)]
pub struct Provider {
    pub api: Api,
    /// What follows the host in the address that a user configures.
    pub base_path: &'static str,
    pub model: &'static str,
    /// More keys for the model's table in the config.
    pub config: &'static str,
    /// The status and the words for a wrong key, if the server wants a key.
    pub bad_key: Option<(u16, &'static str)>,
    pub rules: fn(&Request) -> Check,
    /// What the server says while it is down.
    pub outage: fn(&Request) -> Check,
    pub error_body: fn(&Refusal) -> Value,
    /// The output limit of a request that names none.
    pub default_output_limit: u64,
    /// Adds the model's reasoning to an answer.
    pub think: fn(&mut Answer, &Request),
    /// A part of its own answers that a client has to send back for the model to keep its reasoning.
    pub sent_back: Option<&'static str>,
    /// These shape only streams. An answer that is not streamed has its API's usual form.
    pub quirks: &'static [Quirk],
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: u16,
    pub message: String,
    pub code: Option<&'static str>,
    pub param: Option<String>,
}

impl Refusal {
    fn new(status: u16, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            code: None,
            param: None,
        }
    }

    fn bad(message: impl Into<String>) -> Self {
        Self::new(400, message)
    }

    fn code(mut self, code: &'static str) -> Self {
        self.code = Some(code);
        self
    }

    fn param(mut self, param: impl Into<String>) -> Self {
        self.param = Some(param.into());
        self
    }
}

impl Provider {
    /// What most servers with Chat Completions have in common.
    const COMPATIBLE: Self = Self {
        api: Api::Chat,
        base_path: "/v1",
        model: "",
        config: "",
        bad_key: None,
        rules: |_| Ok(()),
        outage: |_| Err(Refusal::new(503, "Service Unavailable")),
        error_body: |refusal| {
            let kind = if refusal.status < 500 {
                "invalid_request_error"
            } else {
                "server_error"
            };
            json!({"error": {"message": refusal.message, "type": kind, "param": refusal.param, "code": refusal.code}})
        },
        default_output_limit: u64::MAX,
        think: |answer, _| answer.reasoning = Some(THOUGHT.into()),
        sent_back: None,
        quirks: &[],
    };

    /// The path at which it answers.
    pub fn path(&self) -> String {
        let endpoint = match self.api {
            Api::Anthropic => "/v1/messages",
            Api::Responses => "/responses",
            Api::Chat => "/chat/completions",
            Api::Ollama => "/api/chat",
        };
        format!("{}{endpoint}", self.base_path)
    }

    fn check(&self, request: &Request) -> Check {
        if request.path != self.path() {
            return Err(Refusal::new(404, "Not Found"));
        }
        let bearer = request
            .header("authorization")
            .and_then(|value| value.strip_prefix("Bearer "));
        let own_header = request
            .header("x-api-key")
            .filter(|_| self.api == Api::Anthropic);
        if let Some((status, message)) = self.bad_key
            && bearer.or(own_header) != Some(KEY)
        {
            return Err(Refusal::new(status, message));
        }
        (self.rules)(request)
    }

    /// The script's answer as this provider gives it. Reasoning counts against the output limit, so
    /// an answer that needs more tokens than that ends before its text begins.
    fn finish(&self, mut answer: Answer, request: &Request) -> Answer {
        let limit = output_limit(request).unwrap_or(self.default_output_limit);
        if answer.usage.output > limit {
            answer = Answer::text("").usage(0, limit).stop_reason_length();
        }
        answer.usage.input = tokens(request);
        answer.quirks = self.quirks;
        (self.think)(&mut answer, request);
        answer
    }
}

/// The size of a request, as every strict server counts it.
pub fn tokens(request: &Request) -> u64 {
    request.body.to_string().len() as u64 / BYTES_PER_TOKEN
}

fn output_limit(request: &Request) -> Option<u64> {
    let keys = [
        "/max_tokens",
        "/max_completion_tokens",
        "/max_output_tokens",
        "/options/num_predict",
    ];
    keys.iter()
        .find_map(|key| request.body.pointer(key)?.as_u64())
}

/// The first key of an object that is not among `known`, which are separated by spaces.
fn unknown_key<'a>(object: &'a Value, known: &str) -> Option<&'a str> {
    let mut keys = object.as_object()?.keys().map(String::as_str);
    keys.find(|key| !known.split_whitespace().any(|known| known == *key))
}

/// Whether a text matches `^[a-zA-Z0-9_-]{1,max_length}$`.
fn is_name(text: &str, max_length: usize) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    (1..=max_length).contains(&text.len()) && text.bytes().all(is_allowed)
}

/// Any value but a string counts as an empty one.
fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// What a test and its running server share.
#[derive(Default)]
pub struct State {
    is_down: AtomicBool,
    last_failure: Mutex<Option<Instant>>,
    refusals: Mutex<Vec<Refusal>>,
}

impl State {
    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Ordering::SeqCst);
    }

    /// When it last failed a request because it was down.
    pub fn last_failure(&self) -> Option<Instant> {
        *self.last_failure.lock().unwrap()
    }

    /// Those for a broken rule. A failure while it is down is not one.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.refusals.lock().unwrap().clone()
    }

    fn admit(&self, provider: &Provider, request: &Request) -> Check {
        provider
            .check(request)
            .inspect_err(|refusal| self.refusals.lock().unwrap().push(refusal.clone()))?;
        if !self.is_down.load(Ordering::SeqCst) {
            return Ok(());
        }
        (provider.outage)(request)
            .inspect_err(|_| *self.last_failure.lock().unwrap() = Some(Instant::now()))
    }
}

pub struct Server {
    pub provider: Provider,
    pub model: Model,
    pub state: Arc<State>,
}

impl Server {
    /// The script sees only the requests that the provider would answer.
    pub fn start(
        provider: Provider,
        script: impl Fn(&Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let state = Arc::<State>::default();
        let shared = state.clone();
        let model = Model::start(move |request| match shared.admit(&provider, request) {
            Ok(()) => provider.finish(script(request), request),
            Err(refusal) => Answer::raw(refusal.status, (provider.error_body)(&refusal)),
        });
        Self {
            provider,
            model,
            state,
        }
    }

    pub fn base_url(&self) -> String {
        format!("{}{}", self.model.url(), self.provider.base_path)
    }

    /// The API's name in a config.
    pub fn api_name(&self) -> &'static str {
        match self.provider.api {
            Api::Anthropic => "anthropic",
            Api::Responses => "openai-responses",
            Api::Chat => "openai",
            Api::Ollama => "ollama",
        }
    }

    /// The table `models.NAME` for this server. A test may append keys.
    pub fn config(&self, name: &str) -> String {
        format!(
            "[models.{name}]\napi = '{}'\nurl = '{}'\nmodel = '{}'\nkey = {{ env = 'MODEL_KEY' }}\n{}\n",
            self.api_name(),
            self.base_url(),
            self.provider.model,
            self.provider.config,
        )
    }
}
