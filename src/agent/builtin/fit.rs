//! How much of a conversation fits in a model's context, and what is removed when more does not.

use super::{
    conversation::Conversation,
    message::{Message, hide_pictures, pictures, prompt_index, transcript},
    prefix::Prefix,
};
use crate::{
    agent::prompt::BYTES_PER_TOKEN,
    wire::{Model, text::keep_ends},
};

/// However large the model's context is, the stored conversation stays far below the longest line
/// that the link carries.
const MAX_CONTEXT_TOKENS: usize = 700_000;

const MIN_MESSAGE_TOKENS: usize = 256;

const SUMMARY_HEADING: &str = "A summary of what came before, which is in conversations/:";
const MAX_SUMMARY_BYTES: usize = 16 << 10;

/// Anthropic takes only small images in a request that has more than this many.
const MAX_PICTURES: usize = 20;

/// Every request carries the pictures again, so those of earlier turns go when there are more bytes
/// of them than this.
const MAX_PICTURE_BYTES: usize = 12 << 20;

/// The tokens that a request may hold. A tenth is kept free, since sizes are estimates.
pub fn max_request_tokens(model: &Model) -> usize {
    input_tokens(model) * 9 / 10
}

fn input_tokens(model: &Model) -> usize {
    let for_input = (model.context_tokens - model.reserved_output_tokens()) as usize;
    for_input.min(MAX_CONTEXT_TOKENS)
}

/// What could still be added to a request that may use the free tenth too.
pub fn spare_bytes(conversation: &Conversation, model: &Model) -> usize {
    input_tokens(model).saturating_sub(conversation.request_tokens(model)) * BYTES_PER_TOKEN
}

/// The tokens that a request's messages may hold. However many tools there are, messages get at
/// least a quarter of the request.
fn max_message_tokens(conversation: &Conversation, model: &Model) -> usize {
    let max_request = max_request_tokens(model);
    max_request
        .saturating_sub(conversation.overhead_tokens(model))
        .max(max_request / 4)
        .max(MIN_MESSAGE_TOKENS)
}

pub fn max_message_bytes(conversation: &Conversation, model: &Model) -> usize {
    max_message_tokens(conversation, model) * BYTES_PER_TOKEN
}

/// What the user says may take three quarters of the room for messages.
pub fn max_user_bytes(conversation: &Conversation, model: &Model) -> usize {
    max_message_bytes(conversation, model) * 3 / 4
}

pub fn fits(conversation: &Conversation, model: &Model) -> bool {
    let room = conversation.overhead_tokens(model) + max_message_tokens(conversation, model);
    conversation.request_tokens(model) <= room
}

/// Whether the tools and the memory alone fill the context.
pub fn is_crowded(conversation: &Conversation, model: &Model) -> bool {
    conversation.overhead_tokens(model) > max_request_tokens(model)
}

/// A copy of a conversation that has lost its older messages.
pub struct Shortened {
    pub conversation: Conversation,
    pub removed_messages: Vec<Message>,
    /// A transcript of those messages.
    pub removed: String,
    /// The old summary, and then `removed`.
    pub earlier: String,
    pub max_summary_bytes: usize,
}

impl Shortened {
    /// Keeps every message.
    pub fn whole(conversation: Conversation) -> Self {
        Self {
            conversation,
            removed_messages: Vec::new(),
            removed: String::new(),
            earlier: String::new(),
            max_summary_bytes: MAX_SUMMARY_BYTES,
        }
    }

    /// Keeps about a third of what `model` has room for.
    pub fn to_fit(conversation: &Conversation, model: &Model, prefix: &Prefix) -> Self {
        // Our estimate is below the limit when it was the API's count that did not fit.
        let estimate = conversation.messages.iter().map(Message::estimated_tokens);
        let tokens_to_keep = max_message_tokens(conversation, model).min(estimate.sum()) / 3;
        Self::new(conversation, model, prefix, |messages| {
            remove_oldest(messages, tokens_to_keep)
        })
    }

    /// Keeps only the current turn.
    pub fn to_this_turn(conversation: &Conversation, model: &Model, prefix: &Prefix) -> Self {
        Self::new(conversation, model, prefix, |messages| {
            messages.drain(..prompt_index(messages)).collect()
        })
    }

    /// The two ends of what is removed become the summary.
    fn new(
        conversation: &Conversation,
        model: &Model,
        prefix: &Prefix,
        remove: impl FnOnce(&mut Vec<Message>) -> Vec<Message>,
    ) -> Self {
        let mut copy = conversation.clone();
        let removed_messages = remove(&mut copy.messages);
        let removed = transcript(&removed_messages);
        copy.renew(prefix.clone());
        let mut shortened = Self {
            earlier: format!("{}\n\n{removed}", conversation.summary),
            max_summary_bytes: (max_message_bytes(conversation, model) / 6).min(MAX_SUMMARY_BYTES),
            conversation: copy,
            removed_messages,
            removed,
        };
        if !shortened.removed.is_empty() {
            shortened.set_summary(&shortened.earlier.clone());
        }
        shortened
    }

    pub fn set_summary(&mut self, text: &str) {
        let text = keep_ends(text, self.max_summary_bytes);
        self.conversation.summary = format!("{SUMMARY_HEADING}\n{text}");
    }
}

/// If there are too many pictures, this removes the oldest and returns true. It removes enough to
/// leave room for more, but of the current turn only what no request could carry.
pub fn remove_old_pictures(messages: &mut [Message]) -> bool {
    let mut count = pictures(messages).count();
    let mut bytes: usize = pictures(messages)
        .map(|picture| picture.image.base64.len())
        .sum();
    if count <= MAX_PICTURES && bytes <= MAX_PICTURE_BYTES {
        return false;
    }
    let mut keep_within = |messages: &mut [Message], max_count: usize, max_bytes: usize| {
        hide_pictures(messages, |picture| {
            let is_too_much = count > max_count || bytes > max_bytes;
            if is_too_much {
                count -= 1;
                bytes -= picture.image.base64.len();
            }
            is_too_much
        })
    };
    let (earlier, current) = messages.split_at_mut(prompt_index(messages));
    let of_earlier_turns = keep_within(earlier, MAX_PICTURES / 2, MAX_PICTURE_BYTES / 2);
    let of_this_turn = keep_within(current, MAX_PICTURES, MAX_PICTURE_BYTES * 2);
    of_earlier_turns + of_this_turn > 0
}

/// Removes and returns the oldest messages, leaving about `tokens_to_keep`. What the user has said
/// in the current turn always stays, and no call is parted from its result.
fn remove_oldest(messages: &mut Vec<Message>, tokens_to_keep: usize) -> Vec<Message> {
    let prompt = prompt_index(messages);
    let mut first_kept = messages.len();
    let mut tokens = 0;
    for (index, message) in messages.iter().enumerate().rev() {
        tokens += message.estimated_tokens();
        if tokens > tokens_to_keep {
            break;
        }
        let can_cut_before = match message {
            Message::User(_) | Message::Steer(_) => true,
            Message::Assistant(_) => index > prompt,
            Message::Results { .. } => false,
        };
        if can_cut_before {
            first_kept = index;
        }
    }

    let mut removed: Vec<_> = messages.drain(..first_kept).collect();
    if first_kept > prompt {
        let from_user = removed.extract_if(prompt.., |message| message.is_from_user());
        messages.splice(..0, from_user);
    }
    removed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::builtin::message::Answer;

    fn user(text: &str) -> Message {
        Message::User(text.into())
    }

    fn assistant(text: &str) -> Message {
        Message::Assistant(Answer {
            text: text.into(),
            ..Answer::default()
        })
    }

    fn results() -> Message {
        Message::Results { results: vec![] }
    }

    #[test]
    fn earlier_turns_are_cut_whole() {
        let mut messages = vec![
            user(&"a".repeat(900)),
            assistant("b"),
            user("c"),
            assistant("d"),
            user("e"),
        ];
        assert_eq!(remove_oldest(&mut messages, 100).len(), 2);
        assert!(transcript(&messages).starts_with("## User\nc"));
    }

    #[test]
    fn a_cut_inside_a_turn_keeps_its_prompt_and_its_newest_step() {
        let mut messages = vec![
            user("task"),
            assistant(&"a".repeat(900)),
            results(),
            assistant("new"),
            results(),
        ];
        assert_eq!(remove_oldest(&mut messages, 100).len(), 2);
        assert_eq!(
            transcript(&messages),
            "## User\ntask\n\n## Assistant\nnew\n\n"
        );
    }

    #[test]
    fn a_cut_inside_a_steered_turn_keeps_the_prompt_and_the_correction() {
        let mut messages = vec![
            user("Milan"),
            assistant("old"),
            results(),
            Message::Steer("Turin".into()),
            assistant(&"a".repeat(900)),
            results(),
        ];
        assert_eq!(remove_oldest(&mut messages, 100).len(), 4);
        assert_eq!(
            transcript(&messages),
            "## User\nMilan\n\n## User\nTurin\n\n"
        );
    }
}
