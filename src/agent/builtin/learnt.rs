//! What a model's refusals have shown about it and its server.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::wire::{Effort, Model};

/// A server can be upgraded, and so can a plan. Learning a thing again costs one refused request.
const LIFETIME_SECONDS: i64 = 3600;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Learnt {
    /// When the last of it was learnt.
    pub since: Timestamp,
    pub no_tools: bool,
    pub no_search: bool,
    pub no_images: bool,
    pub no_streaming: bool,
    pub no_effort: bool,
    /// It takes tools only with an effort of "none".
    pub tools_without_effort: bool,
    /// OpenAI's newer models refuse `max_tokens`, and many compatible servers know nothing else.
    pub max_completion_tokens: bool,
    pub takes_no_reasoning: bool,
    /// It wants `reasoning_content` in every assistant message.
    pub needs_reasoning: bool,
    /// It wants a signature on every call.
    pub needs_signatures: bool,
    /// Its reasoning looks like an answer until it ends.
    pub has_unopened_reasoning: bool,
    pub max_images: Option<usize>,
    pub max_output_tokens: Option<u32>,
    /// The most tokens that a request may have, its output limit included.
    pub allowance: Option<u32>,
    /// Why each refused tool was refused, by the name that the model would see.
    pub refused_tools: BTreeMap<String, String>,
}

impl Learnt {
    /// Forgets what the server has refused, once the last refusal is old.
    pub fn forget_if_old(&mut self) {
        let age = Timestamp::now().as_second() - self.since.as_second();
        if !(0..LIFETIME_SECONDS).contains(&age) {
            *self = Self {
                // This is learnt only from an answer, whose draft has by then shown its reasoning.
                has_unopened_reasoning: self.has_unopened_reasoning,
                ..Self::default()
            };
        }
    }

    /// The model as its server really serves it.
    pub fn apply(&self, model: &Model) -> Model {
        let output_limits = [
            model.max_output_tokens,
            self.max_output_tokens,
            self.allowance,
        ];
        let effort = if self.no_effort {
            None
        } else if self.tools_without_effort {
            Some(Effort::None)
        } else {
            model.effort
        };
        Model {
            tools: model.tools && !self.no_tools,
            web_search: model.web_search && !self.no_search,
            images: model.images && !self.no_images,
            max_images: self.max_images.or(model.max_images),
            effort,
            context_tokens: model.context_tokens.min(self.allowance.unwrap_or(u32::MAX)),
            max_output_tokens: output_limits.into_iter().flatten().min(),
            ..model.clone()
        }
    }
}

/// Names a model in the stored conversation.
pub fn identity(model: &Model) -> String {
    format!("{}/{}/{}", model.id, model.api, model.name)
}
