//! What to give up after the model has refused a request, so that it may accept the next one.

use super::{
    conversation::{Message, prompt_index, transcript},
    model::ModelError,
    state::TurnState,
};
use crate::wire::text::keep_ends;

/// How much the model is still told about its own steps after they have been removed.
const MAX_STEPS_REMINDER_BYTES: usize = 1500;

/// What a refused request held that could be given up.
#[derive(Default)]
pub struct RefusedRequest {
    used_max_tokens: bool,
    had_tools: bool,
    had_images: bool,
    /// It had earlier turns, or a summary.
    had_history: bool,
    /// It had answers or results from the current turn.
    had_steps: bool,
}

impl RefusedRequest {
    pub fn describe(state: &TurnState<'_>, sent_messages: &[Message]) -> Self {
        let conversation = &state.conversation;
        let (earlier, current) = conversation
            .messages
            .split_at(prompt_index(&conversation.messages));
        Self {
            used_max_tokens: !conversation.learnt.max_completion_tokens,
            had_tools: state.has_tools(),
            had_images: sent_messages.iter().any(Message::has_images),
            had_history: !earlier.is_empty() || !conversation.summary.is_empty(),
            had_steps: current.iter().any(|message| !message.is_from_user()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recovery {
    UseMaxCompletionTokens,
    DropTools,
    DropImages,
    DropHistory,
    DropSteps,
}

impl Recovery {
    /// Returns `None` if nothing is left to try.
    pub fn choose(error: &ModelError, request: &RefusedRequest) -> Option<Self> {
        if error.wants_max_completion_tokens() && request.used_max_tokens {
            Some(Self::UseMaxCompletionTokens)
        } else if error.refuses_tools() && request.had_tools {
            Some(Self::DropTools)
        } else if error.refuses_images() && request.had_images {
            Some(Self::DropImages)
        } else if error.refuses_request() && request.had_history {
            Some(Self::DropHistory)
        } else if error.is_too_long() && request.had_steps {
            Some(Self::DropSteps)
        } else {
            None
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::UseMaxCompletionTokens => "Asking again with max_completion_tokens",
            Self::DropTools => "Asking again without tools",
            Self::DropImages => "Asking again without images",
            Self::DropHistory => "Asking again without the earlier conversation",
            Self::DropSteps => "Asking again without the steps so far",
        }
    }

    pub fn apply(self, state: &mut TurnState<'_>, error: &ModelError) {
        match self {
            Self::UseMaxCompletionTokens => state.conversation.learnt.max_completion_tokens = true,
            Self::DropTools => {
                state.conversation.learnt.no_tools = true;
                state.build_system_prompt();
            }
            Self::DropImages => state.shows_images = false,
            Self::DropHistory => drop_history(state, error),
            Self::DropSteps => drop_steps(state),
        }
    }
}

fn drop_history(state: &mut TurnState<'_>, error: &ModelError) {
    let conversation = &mut state.conversation;
    let prompt = prompt_index(&conversation.messages);
    let history: Vec<_> = conversation.messages.drain(..prompt).collect();
    state.removed += &transcript(&history);
    conversation.summary.clear();
    conversation.forget_token_counts();

    let mut notice =
        String::from("The model refused our conversation, so I archived it and started afresh.");
    if error.is_too_long() {
        notice += " If this recurs, lower the model's context_tokens.";
    }
    state.output.notices.push(notice);
}

/// Leaves only what the user has said. The history is already gone when it comes to this.
fn drop_steps(state: &mut TurnState<'_>) {
    let conversation = &mut state.conversation;
    let steps: Vec<_> = conversation
        .messages
        .extract_if(.., |message| !message.is_from_user())
        .collect();
    let steps = transcript(&steps);
    // Without a reminder of its own steps, the model would take them again.
    conversation.summary = format!(
        "Your steps so far on the request below:\n{}",
        keep_ends(&steps, MAX_STEPS_REMINDER_BYTES)
    );
    state.removed += &steps;
}

#[cfg(test)]
mod tests {
    use reqwest::{StatusCode, header::HeaderMap};

    use super::*;

    fn error(status: u16, message: &str) -> ModelError {
        let status = StatusCode::from_u16(status).unwrap();
        ModelError::from_response(status, &HeaderMap::new(), message)
    }

    #[test]
    fn only_what_the_request_held_and_the_error_points_to_is_given_up() {
        let request = RefusedRequest {
            used_max_tokens: true,
            had_tools: true,
            had_images: true,
            had_history: true,
            had_steps: true,
        };
        for (status, message, expected) in [
            (
                400,
                "use max_completion_tokens",
                Some(Recovery::UseMaxCompletionTokens),
            ),
            (400, "it does not support tools", Some(Recovery::DropTools)),
            (400, "unknown variant", Some(Recovery::DropImages)),
            (400, "prompt is too long", Some(Recovery::DropHistory)),
            (401, "invalid key", None),
        ] {
            let error = error(status, message);
            assert_eq!(Recovery::choose(&error, &request), expected, "{message}");
            assert_eq!(Recovery::choose(&error, &RefusedRequest::default()), None);
        }
    }
}
