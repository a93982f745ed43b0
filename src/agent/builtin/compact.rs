//! Decides when a conversation has outgrown its room, what to cut, and what a request shows of it.

use super::conversation::{Answer, Conversation, MAX_IMAGES, Message};

/// Stands for an empty answer, which APIs do not take back. It is harmless if a model copies it.
const SILENCE: &str = "<internal>No reply.</internal>";

/// `fixed` is the size of all that a request holds beside its messages. The API's own count is
/// used where it is the higher.
pub fn size(messages: &[Message], fixed: usize) -> usize {
    messages.iter().fold(fixed, |size, message| match message {
        Message::Assistant(answer) => answer.tokens.max(size + message.tokens()),
        _ => size.saturating_add(message.tokens()),
    })
}

/// Removes and returns the oldest messages, leaving about `keep` tokens. The turn's own prompt,
/// which is the last user message, always stays, and no call is parted from its result.
pub fn cut(messages: &mut Vec<Message>, keep: usize) -> Vec<Message> {
    let prompt = prompt_at(messages);
    let (mut from, mut kept) = (messages.len(), 0);
    for (at, message) in messages.iter().enumerate().rev() {
        kept += message.tokens();
        if kept > keep {
            break;
        }
        match message {
            Message::User(_) => from = at,
            Message::Assistant(_) if at > prompt => from = at,
            _ => {}
        }
    }
    let mut cut: Vec<_> = messages.drain(..from).collect();
    if from > prompt {
        messages.insert(0, cut.remove(prompt));
    }
    cut
}

pub fn prompt_at(messages: &[Message]) -> usize {
    messages
        .iter()
        .rposition(|message| matches!(message, Message::User(_)))
        .unwrap_or_default()
}

/// The messages of the next request, less what the model cannot take.
pub fn view(conversation: &Conversation, tools: bool, images: bool) -> Vec<Message> {
    let mut messages = conversation.messages.clone();
    if !tools {
        messages.retain(|message| match message {
            Message::User(_) => true,
            Message::Assistant(answer) => answer.calls.is_empty(),
            Message::Results { .. } => false,
        });
    }
    let mut room = if images { MAX_IMAGES } else { 0 };
    for message in messages.iter_mut().rev() {
        for content in message.contents() {
            if content.images.len() > room {
                content.text += &format!(
                    "\n[{} image(s) cannot be shown.]",
                    content.images.len() - room
                );
                content.images.truncate(room);
            }
            room -= content.images.len();
        }
        if let Message::Assistant(Answer { text, calls, .. }) = message
            && calls.is_empty()
            && text.trim().is_empty()
        {
            *text = SILENCE.into();
        }
    }
    // It joins the first message because some chat templates refuse two user messages in a row.
    if let (Some(Message::User(first)), false) =
        (messages.first_mut(), conversation.summary.is_empty())
    {
        first.text = format!(
            "<earlier>\n{}\n</earlier>\n\n{}",
            conversation.summary, first.text
        );
    }
    messages
}

#[cfg(test)]
mod tests {
    use super::{super::conversation::transcript, *};

    fn user(text: &str) -> Message {
        Message::User(text.into())
    }

    fn assistant(text: &str) -> Message {
        Message::Assistant(Answer {
            text: text.into(),
            ..Answer::default()
        })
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
        assert_eq!(cut(&mut messages, 100).len(), 2);
        assert!(transcript(&messages).starts_with("## User\nc"));
    }

    #[test]
    fn a_cut_inside_a_turn_keeps_its_prompt_and_its_newest_step() {
        let results = || Message::Results { results: vec![] };
        let mut messages = vec![
            user("task"),
            assistant(&"a".repeat(900)),
            results(),
            assistant("new"),
            results(),
        ];
        assert_eq!(cut(&mut messages, 100).len(), 2);
        assert_eq!(
            transcript(&messages),
            "## User\ntask\n\n## Assistant\nnew\n\n"
        );
    }
}
