//! The built-in engine's conversation. It only grows at its end, until its prefix is renewed.
//!
//! The host stores this JSON for ever. Change it only in ways that still read what is stored, or
//! raise [`VERSION`], which archives every stored conversation and starts a new one.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    learnt::{Learnt, identity},
    message::{Answer, Call, CallResult, Content, Message, Update, estimate_tokens, transcript},
    prefix::Prefix,
};
use crate::wire::Model;

const VERSION: &str = "builtin/1";

#[derive(Clone, Serialize, Deserialize)]
pub struct Conversation {
    version: String,
    #[serde(rename = "learnt")]
    pub told: Told,
    /// What has been learnt of each model, by its [`identity`].
    #[serde(default)]
    pub models: BTreeMap<String, Learnt>,
    /// It is empty before the first turn that keeps one.
    #[serde(default)]
    pub prefix: Prefix,
    /// Stands for the messages that compaction has removed.
    pub summary: String,
    pub messages: Vec<Message>,
}

/// The limits that the user has been told of.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Told {
    pub told_no_tools: bool,
    pub told_no_images: bool,
    pub told_crowded: bool,
}

impl Conversation {
    pub fn new() -> Self {
        Self {
            version: VERSION.into(),
            told: Told::default(),
            models: BTreeMap::new(),
            prefix: Prefix::default(),
            summary: String::new(),
            messages: Vec::new(),
        }
    }

    pub fn parse(stored: &RawValue) -> Option<Self> {
        let conversation: Self = serde_json::from_str(stored.get()).ok()?;
        (conversation.version == VERSION).then_some(conversation)
    }

    pub fn learnt(&self, model: &Model) -> Learnt {
        self.models
            .get(&identity(model))
            .cloned()
            .unwrap_or_default()
    }

    pub fn learn(&mut self, model: &Model) -> &mut Learnt {
        let learnt = self.models.entry(identity(model)).or_default();
        learnt.since = Timestamp::now();
        learnt
    }

    /// Starts again from `prefix`. This must follow any change that is not at the end, since all
    /// that was bound to the old history is now invalid.
    pub fn renew(&mut self, prefix: Prefix) {
        self.prefix = prefix;
        self.forget_bound_parts();
        for message in &mut self.messages {
            match message {
                Message::User(content) => content.update = Update::default(),
                Message::Assistant(answer) => answer.tokens = 0,
                Message::Steer(_) | Message::Results { .. } => {}
            }
        }
    }

    /// Removes each answer's bound parts, and returns false if there were none. The text and the
    /// calls stay.
    pub fn forget_bound_parts(&mut self) -> bool {
        let answers = self.messages.iter_mut().filter_map(Message::answer_mut);
        answers.filter_map(|answer| answer.bound.take()).count() > 0
    }

    /// The tokens of a request to `model` that are not in its messages.
    pub fn overhead_tokens(&self, model: &Model) -> usize {
        self.prefix.estimated_tokens(model.tools) + estimate_tokens(&self.summary)
    }

    /// The size of a request to `model`. An API's own count is used where it is higher than our
    /// estimate.
    pub fn request_tokens(&self, model: &Model) -> usize {
        let mut total = self.overhead_tokens(model);
        for message in &self.messages {
            total = total.saturating_add(message.estimated_tokens());
            if let Message::Assistant(answer) = message {
                total = total.max(answer.tokens);
            }
        }
        total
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

/// A stored conversation of any engine, as text for the archive.
pub fn stored_transcript(stored: &RawValue) -> String {
    match Conversation::parse(stored) {
        Some(conversation) => transcript(&conversation.messages),
        None => format!("{stored}\n"),
    }
}
