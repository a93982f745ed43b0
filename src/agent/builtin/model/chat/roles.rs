//! Puts messages in an order that every chat template takes.

use crate::agent::builtin::message::{Answer, Content, Message, join_user_messages};

/// Stands between results and a user message. It is harmless if a model copies it.
const FILLER_ANSWER: &str = "<internal>Noted.</internal>";

const IMAGES_OF_RESULTS: &str = "The images from those tool results:";

/// Only a user message can carry images, and some servers refuse one right after a tool's result.
pub fn alternate(messages: &[Message]) -> Vec<Message> {
    let mut ordered = Vec::new();
    let mut push = |message: Message| {
        if message.is_from_user() && matches!(ordered.last(), Some(Message::Results { .. })) {
            ordered.push(Message::Assistant(Answer::ours(FILLER_ANSWER)));
        }
        ordered.push(message);
    };
    for message in messages {
        let mut message = message.clone();
        let mut images = Vec::new();
        if !message.is_from_user() {
            for content in message.contents_mut() {
                images.append(&mut content.images);
            }
        }
        push(message);
        if !images.is_empty() {
            push(Message::Steer(Content {
                images,
                ..IMAGES_OF_RESULTS.into()
            }));
        }
    }
    join_user_messages(&mut ordered);
    ordered
}
