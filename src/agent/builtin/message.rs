//! The messages of a conversation, in a form that is the same for every API.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::picture::Picture;
use crate::agent::{exact, prompt::BYTES_PER_TOKEN};

/// High estimates of what these things cost in a request, beside their text.
const TOKENS_PER_IMAGE: usize = 2500;
const TOKENS_PER_MESSAGE: usize = 8;
const TOKENS_PER_CALL: usize = 24;

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    /// The prompt of a turn.
    User(Content),
    /// What was added while the current turn ran. It is stored as a [`Message::User`].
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Picture>,
    /// Comes before the text of a prompt, until the prefix is renewed.
    #[serde(default, skip_serializing_if = "Update::is_empty")]
    pub update: Update,
}

/// What has changed since the model was last told.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Update {
    pub instructions: String,
    pub tools: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// The model that wrote it. No other gets its reasoning, its signatures or its calls' ids.
    pub author: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<PlainReasoning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<BoundParts>,
    /// The size of the whole conversation up to here, as the API counted it. It is 0 if unknown.
    pub tokens: usize,
}

/// Reasoning as text. It goes back under the key that it came in.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlainReasoning {
    Reasoning(String),
    ReasoningContent(String),
    Thinking(String),
}

/// What an API wants back just as it gave it, such as signed reasoning or search results. It is
/// valid only after the very request that it answered.
#[derive(Clone, Serialize, Deserialize)]
pub struct BoundParts {
    /// How that request showed the conversation.
    pub view: String,
    pub parts: Vec<Value>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// If the model wrote something that is not JSON, this is that text as a string. Write it with
    /// [`exact::to_string`], which keeps its numbers.
    pub arguments: Value,
    /// Some servers sign each call, and want that back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<Value>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CallResult {
    pub id: String,
    pub name: String,
    pub failed: bool,
    #[serde(flatten)]
    pub content: Content,
}

impl Update {
    pub fn is_empty(&self) -> bool {
        self.instructions.is_empty() && self.tools.is_empty()
    }
}

impl Answer {
    /// An answer that the engine writes in the model's place.
    pub fn ours(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn bound_parts(&self) -> Option<&[Value]> {
        self.bound.as_ref().map(|bound| &bound.parts[..])
    }
}

impl Call {
    /// Reads the arguments that a model wrote. What is not JSON stays a string, and the model is
    /// told so.
    pub fn parse_arguments(written: &str) -> Value {
        if written.trim().is_empty() {
            return Value::Object(Default::default());
        }
        exact::parse(written).unwrap_or_else(|_| written.into())
    }

    /// The arguments as an API takes them back: an object, even if the model did not write one.
    pub fn arguments_as_object(&self) -> Value {
        if exact::is_object(&self.arguments) {
            self.arguments.clone()
        } else {
            Value::Object(Default::default())
        }
    }

    /// The arguments as JSON, or whatever the model wrote in its place.
    pub fn arguments_as_written(&self) -> String {
        match &self.arguments {
            Value::String(text) => text.clone(),
            arguments => exact::to_string(arguments),
        }
    }

    fn estimated_tokens(&self) -> usize {
        estimate_tokens(&self.arguments.to_string()) + TOKENS_PER_CALL
    }
}

impl Content {
    fn estimated_tokens(&self) -> usize {
        let texts = [&self.text, &self.update.instructions, &self.update.tools];
        let text_tokens: usize = texts.into_iter().map(|text| estimate_tokens(text)).sum();
        text_tokens + self.images.len() * TOKENS_PER_IMAGE + TOKENS_PER_MESSAGE
    }
}

impl<T: Into<String>> From<T> for Content {
    fn from(text: T) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }
}

impl Message {
    pub fn is_from_user(&self) -> bool {
        matches!(self, Self::User(_) | Self::Steer(_))
    }

    pub fn contents(&self) -> Vec<&Content> {
        match self {
            Self::User(content) | Self::Steer(content) => vec![content],
            Self::Assistant(_) => vec![],
            Self::Results { results } => results.iter().map(|result| &result.content).collect(),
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

    pub fn answer_mut(&mut self) -> Option<&mut Answer> {
        match self {
            Self::Assistant(answer) => Some(answer),
            _ => None,
        }
    }

    /// A high estimate of its size.
    pub fn estimated_tokens(&self) -> usize {
        if let Self::Assistant(answer) = self {
            let calls: usize = answer.calls.iter().map(Call::estimated_tokens).sum();
            return estimate_tokens(&answer.text) + calls + TOKENS_PER_MESSAGE;
        }
        self.contents()
            .into_iter()
            .map(Content::estimated_tokens)
            .sum()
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
                    let arguments = exact::to_string(&call.arguments);
                    writeln!(f, "Called {} with {arguments}", call.name)?;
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

/// Each call of the current turn that has a result, with that result.
pub fn finished_calls(messages: &[Message]) -> Vec<(&Call, &CallResult)> {
    let mut calls = Vec::new();
    for step in messages[prompt_index(messages)..].windows(2) {
        if let [Message::Assistant(answer), Message::Results { results }] = step {
            calls.extend(answer.calls.iter().zip(results));
        }
    }
    calls
}

pub fn pictures(messages: &[Message]) -> impl Iterator<Item = &Picture> {
    let contents = messages.iter().flat_map(Message::contents);
    contents.flat_map(|content| &content.images)
}

/// Puts a mark in the place of each picture that `should_hide` picks, oldest first. Returns how
/// many that was.
pub fn hide_pictures(
    messages: &mut [Message],
    mut should_hide: impl FnMut(&mut Picture) -> bool,
) -> usize {
    let mut total = 0;
    for content in messages.iter_mut().flat_map(Message::contents_mut) {
        let hidden = content.images.extract_if(.., &mut should_hide).count();
        if hidden > 0 {
            content.text += &format!("\n[{hidden} image(s) cannot be shown.]");
        }
        total += hidden;
    }
    total
}

/// Some chat templates refuse two user messages in a row.
pub fn join_user_messages(messages: &mut Vec<Message>) {
    messages.dedup_by(|later, earlier| {
        let (Message::User(earlier) | Message::Steer(earlier)) = earlier else {
            return false;
        };
        let (Message::User(later) | Message::Steer(later)) = later else {
            return false;
        };
        earlier.text += "\n\n";
        earlier.text += &later.text;
        earlier.images.append(&mut later.images);
        true
    });
}

pub fn transcript(messages: &[Message]) -> String {
    messages.iter().map(Message::to_string).collect()
}
