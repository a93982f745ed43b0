//! Measures a conversation, and decides what to remove from one that has grown too large.

use super::conversation::{Message, prompt_index};

/// The size of a request with these messages, where `overhead` is the size of all its other parts.
/// The API's own count is used where it is higher than our estimate.
pub fn request_tokens(messages: &[Message], overhead: usize) -> usize {
    let mut total = overhead;
    for message in messages {
        total = total.saturating_add(message.estimated_tokens());
        if let Message::Assistant(answer) = message {
            total = total.max(answer.tokens);
        }
    }
    total
}

/// Removes and returns the oldest messages, leaving about `tokens_to_keep`. What the user has said
/// in the current turn always stays, and no call is parted from its result.
pub fn remove_oldest(messages: &mut Vec<Message>, tokens_to_keep: usize) -> Vec<Message> {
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
    use crate::agent::builtin::conversation::{Answer, transcript};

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
