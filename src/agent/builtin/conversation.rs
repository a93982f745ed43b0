//! The built-in engine's conversation.
//!
//! The host stores this JSON for ever. Change it only in ways that still read what is stored, or
//! raise [`VERSION`], which archives every stored conversation and starts a new one.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{
    agent::{image::Image, prompt::BYTES_PER_TOKEN},
    wire::{Api, Model},
};

const VERSION: &str = "builtin/1";

/// The most images in a request. The newest ones are shown.
pub const MAX_IMAGES: usize = 5;

/// High estimates of what these things cost in a request, beside their text.
const TOKENS_PER_IMAGE: usize = 1600;
const TOKENS_PER_MESSAGE: usize = 8;
const TOKENS_PER_CALL: usize = 24;

#[derive(Serialize, Deserialize)]
pub struct Conversation {
    version: String,
    api: Api,
    model: String,
    pub learnt: Learnt,
    /// Stands for the messages that compaction has removed.
    pub summary: String,
    pub messages: Vec<Message>,
}

/// What the model's refusals have shown, and what the user has been told about it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Learnt {
    pub no_tools: bool,
    /// OpenAI's newer models refuse `max_tokens`, and many compatible servers know nothing else.
    pub max_completion_tokens: bool,
    pub told_no_tools: bool,
    pub told_no_images: bool,
    pub told_crowded: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    /// The prompt of a turn.
    User(Content),
    /// What the user added while the current turn ran. It is stored as a [`Message::User`].
    #[serde(rename(serialize = "user"))]
    Steer(Content),
    Assistant(Answer),
    /// One result for each call of the answer before it, in the same order.
    Results {
        results: Vec<CallResult>,
    },
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Content {
    pub text: String,
    /// Images last for one turn.
    #[serde(skip)]
    pub images: Vec<Image>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Answer {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// What the API wants back just as it gave it, such as signed reasoning or search results.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub native: Value,
    /// The size of the whole conversation up to here, as the API counted it. It is 0 if unknown.
    #[serde(default)]
    pub tokens: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// If the model wrote something that is not JSON, this is that text as a string.
    pub arguments: Value,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CallResult {
    pub id: String,
    pub name: String,
    pub failed: bool,
    #[serde(flatten)]
    pub content: Content,
}

impl Conversation {
    pub fn new(model: &Model) -> Self {
        Self {
            version: VERSION.into(),
            api: model.api,
            model: model.name.clone(),
            learnt: Learnt::default(),
            summary: String::new(),
            messages: Vec::new(),
        }
    }

    fn parse(stored: &RawValue) -> Option<Self> {
        let conversation: Self = serde_json::from_str(stored.get()).ok()?;
        (conversation.version == VERSION).then_some(conversation)
    }

    /// The stored conversation, if `model` can continue it.
    pub fn resume(stored: &RawValue, model: &Model) -> Option<Self> {
        let mut conversation = Self::parse(stored)?;
        if conversation.api != model.api {
            return None;
        }
        if conversation.model != model.name {
            conversation.model = model.name.clone();
            conversation.learnt = Learnt::default();
            conversation.forget_native_before(conversation.messages.len());
        }
        Some(conversation)
    }

    /// Forgets the native parts of the answers before `index`, and all token counts. Both are
    /// valid only for the model and the history that they came from. The later native parts stay,
    /// because some APIs require the signatures of the current turn.
    pub fn forget_native_before(&mut self, index: usize) {
        self.forget_token_counts();
        for message in self.messages.iter_mut().take(index) {
            if let Message::Assistant(answer) = message {
                answer.native = Value::Null;
            }
        }
    }

    pub fn forget_token_counts(&mut self) {
        for message in &mut self.messages {
            if let Message::Assistant(answer) = message {
                answer.tokens = 0;
            }
        }
    }

    /// Adds an answer. Its calls are open until each has been given a result.
    pub fn add_answer_with_calls(&mut self, answer: Answer) {
        self.messages.push(Message::Assistant(answer));
        self.messages.push(Message::Results {
            results: Vec::new(),
        });
    }

    /// The calls of the last answer that have no result yet.
    pub fn open_calls(&self) -> &[Call] {
        match &self.messages[..] {
            [.., Message::Assistant(answer), Message::Results { results }] => {
                answer.calls.get(results.len()..).unwrap_or_default()
            }
            _ => &[],
        }
    }

    /// Adds and returns the result of `call`, which must be the first open call.
    pub fn add_result(
        &mut self,
        call: &Call,
        content: Content,
        failed: bool,
    ) -> Option<&CallResult> {
        let Message::Results { results } = self.messages.last_mut()? else {
            return None;
        };
        results.push(CallResult {
            id: call.id.clone(),
            name: call.name.clone(),
            failed,
            content,
        });
        results.last()
    }
}

impl Call {
    /// The arguments as an API takes them back: an object, even if the model did not write one.
    pub fn arguments_as_object(&self) -> Value {
        Value::Object(self.arguments.as_object().cloned().unwrap_or_default())
    }

    /// The arguments as JSON, or whatever the model wrote in its place.
    pub fn arguments_as_written(&self) -> String {
        match &self.arguments {
            Value::String(text) => text.clone(),
            arguments => arguments.to_string(),
        }
    }

    fn estimated_tokens(&self) -> usize {
        estimate_tokens(&self.arguments.to_string()) + TOKENS_PER_CALL
    }
}

impl Content {
    fn estimated_tokens(&self) -> usize {
        let images = self.images.len().min(MAX_IMAGES);
        estimate_tokens(&self.text) + images * TOKENS_PER_IMAGE + TOKENS_PER_MESSAGE
    }
}

impl<T: Into<String>> From<T> for Content {
    fn from(text: T) -> Self {
        Self {
            text: text.into(),
            images: Vec::new(),
        }
    }
}

impl Message {
    pub fn is_from_user(&self) -> bool {
        matches!(self, Self::User(_) | Self::Steer(_))
    }

    pub fn has_images(&self) -> bool {
        match self {
            Self::User(content) | Self::Steer(content) => !content.images.is_empty(),
            Self::Assistant(_) => false,
            Self::Results { results } => results
                .iter()
                .any(|result| !result.content.images.is_empty()),
        }
    }

    pub fn contents_mut(&mut self) -> Vec<&mut Content> {
        match self {
            Self::User(content) | Self::Steer(content) => vec![content],
            Self::Assistant(_) => vec![],
            Self::Results { results } => results
                .iter_mut()
                .map(|result| &mut result.content)
                .collect(),
        }
    }

    /// A high estimate of its size.
    pub fn estimated_tokens(&self) -> usize {
        match self {
            Self::User(content) | Self::Steer(content) => content.estimated_tokens(),
            Self::Assistant(answer) => {
                let calls: usize = answer.calls.iter().map(Call::estimated_tokens).sum();
                estimate_tokens(&answer.text) + calls + TOKENS_PER_MESSAGE
            }
            Self::Results { results } => results
                .iter()
                .map(|result| result.content.estimated_tokens())
                .sum(),
        }
    }
}

/// Writes a message as it appears in the archive.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::User(content) | Self::Steer(content) => {
                write!(f, "## User\n{}\n\n", content.text)
            }
            Self::Assistant(answer) => {
                writeln!(f, "## Assistant\n{}", answer.text)?;
                for call in &answer.calls {
                    writeln!(f, "Called {} with {}", call.name, call.arguments)?;
                }
                writeln!(f)
            }
            Self::Results { results } => {
                for result in results {
                    write!(f, "## {} gave\n{}\n\n", result.name, result.content.text)?;
                }
                Ok(())
            }
        }
    }
}

pub fn estimate_tokens(text: &str) -> usize {
    text.len() / BYTES_PER_TOKEN
}

/// The position of the current turn's prompt.
pub fn prompt_index(messages: &[Message]) -> usize {
    messages
        .iter()
        .rposition(|message| matches!(message, Message::User(_)))
        .unwrap_or_default()
}

pub fn transcript(messages: &[Message]) -> String {
    messages.iter().map(Message::to_string).collect()
}

/// A stored conversation of any engine, as text for the archive.
pub fn stored_transcript(stored: &RawValue) -> String {
    match Conversation::parse(stored) {
        Some(conversation) => transcript(&conversation.messages),
        None => format!("{stored}\n"),
    }
}
