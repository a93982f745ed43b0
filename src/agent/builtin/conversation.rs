//! The built-in engine's conversation. The host stores this JSON for ever: change it only in ways
//! that still read what is stored, or raise [`VERSION`], which archives the old and starts afresh.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{
    agent::image::Image,
    wire::{Api, Model},
};

const VERSION: &str = "builtin/1";

#[derive(Serialize, Deserialize)]
pub struct Conversation {
    version: String,
    api: Api,
    model: String,
    pub learnt: Learnt,
    /// Stands for the messages that compaction has cut.
    pub summary: String,
    pub messages: Vec<Message>,
}

/// What the model's refusals have shown, and what the user has heard of it.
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
    User(Content),
    Assistant(Answer),
    /// One result for each call of the answer before it, in the same order.
    Results {
        results: Vec<Outcome>,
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
    /// What the API wants back as it gave it, such as signed reasoning or search results.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub native: Value,
    /// The size of the whole conversation up to here, as the API counted it. 0 if unknown.
    #[serde(default)]
    pub tokens: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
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

    pub fn parse(stored: &RawValue) -> Option<Self> {
        serde_json::from_str(stored.get())
            .ok()
            .filter(|stored: &Self| stored.version == VERSION)
    }

    /// Whether `model` can go on with this conversation.
    pub fn adopt(&mut self, model: &Model) -> bool {
        if self.model != model.name {
            (self.model, self.learnt) = (model.name.clone(), Learnt::default());
            self.forget_native(self.messages.len());
        }
        self.api == model.api
    }

    /// Signatures and token counts hold only for the model and the history that they came from.
    /// Signatures stay from `turn` on, because some APIs run_with_retry on those of the turn in hand.
    pub fn forget_native(&mut self, turn: usize) {
        for (at, message) in self.messages.iter_mut().enumerate() {
            if let Message::Assistant(answer) = message {
                answer.tokens = 0;
                if at < turn {
                    answer.native = Value::Null;
                }
            }
        }
    }

    /// Makes an interrupted turn well-formed: every call has a result, and the assistant spoke last.
    pub fn close(&mut self, why: &str) {
        if let [.., Message::Assistant(answer), Message::Results { results }] =
            &mut self.messages[..]
        {
            let open = answer.calls.iter().skip(results.len());
            results
                .extend(open.map(|call| call.outcome(Err("Not finished: the turn ended.".into()))));
        }
        self.messages.push(Message::Assistant(Answer {
            text: why.into(),
            ..Answer::default()
        }));
    }
}

impl Call {
    pub fn outcome(&self, result: Result<Content, Content>) -> Outcome {
        let failed = result.is_err();
        let (Ok(content) | Err(content)) = result;
        Outcome {
            id: self.id.clone(),
            name: self.name.clone(),
            failed,
            content,
        }
    }

    /// The arguments as an API takes them back: an object, even if the model wrote none.
    pub fn input(&self) -> Value {
        Value::Object(self.arguments.as_object().cloned().unwrap_or_default())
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
    pub fn contents(&mut self) -> Vec<&mut Content> {
        match self {
            Self::User(content) => vec![content],
            Self::Assistant(_) => vec![],
            Self::Results { results } => results
                .iter_mut()
                .map(|result| &mut result.content)
                .collect(),
        }
    }

    /// A high guess at its size.
    pub fn tokens(&self) -> usize {
        let content = |content: &Content| {
            tokens(&content.text) + 1600 * content.images.len().min(MAX_IMAGES) + 8
        };
        match self {
            Self::User(said) => content(said),
            Self::Assistant(Answer { text, calls, .. }) => {
                tokens(text)
                    + calls
                        .iter()
                        .map(|call| tokens(&call.arguments.to_string()) + 24)
                        .sum::<usize>()
                    + 8
            }
            Self::Results { results } => {
                results.iter().map(|result| content(&result.content)).sum()
            }
        }
    }
}

/// The most images in a request: the newest.
pub const MAX_IMAGES: usize = 5;

/// Prose has about four bytes to a token; code and most other scripts have about three.
pub const BYTES_PER_TOKEN: usize = 3;

pub fn tokens(text: &str) -> usize {
    text.len() / BYTES_PER_TOKEN
}

/// The archive's form.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::User(content) => write!(f, "## User\n{}\n\n", content.text),
            Self::Assistant(Answer { text, calls, .. }) => {
                writeln!(f, "## Assistant\n{text}")?;
                calls.iter().try_for_each(|call| {
                    writeln!(f, "Called {} with {}", call.name, call.arguments)
                })?;
                writeln!(f)
            }
            Self::Results { results } => results.iter().try_for_each(|result| {
                write!(f, "## {} gave\n{}\n\n", result.name, result.content.text)
            }),
        }
    }
}

pub fn transcript(messages: &[Message]) -> String {
    messages.iter().map(Message::to_string).collect()
}
