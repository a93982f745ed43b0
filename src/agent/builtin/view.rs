//! What a request shows of a conversation.

use super::conversation::{Conversation, MAX_IMAGES, Message};

/// Stands for an empty answer, which APIs do not take back. It is harmless if a model copies it.
const EMPTY_ANSWER: &str = "<internal>No reply.</internal>";

/// The messages of the next request, without what the model cannot take.
pub fn request_messages(
    conversation: &Conversation,
    has_tools: bool,
    shows_images: bool,
) -> Vec<Message> {
    let mut messages = conversation.messages.clone();
    if !has_tools {
        messages.retain(|message| !is_tool_use(message));
    }
    keep_newest_images(&mut messages, if shows_images { MAX_IMAGES } else { 0 });
    fill_empty_answers(&mut messages);

    // Some chat templates refuse two user messages in a row. So such messages are joined, and the
    // summary becomes a part of the first message.
    join_user_messages(&mut messages);
    let summary = &conversation.summary;
    if !summary.is_empty()
        && let Some(Message::User(first)) = messages.first_mut()
    {
        first.text = format!("<earlier>\n{summary}\n</earlier>\n\n{}", first.text);
    }
    messages
}

fn is_tool_use(message: &Message) -> bool {
    match message {
        Message::User(_) | Message::Steer(_) => false,
        Message::Assistant(answer) => !answer.calls.is_empty(),
        Message::Results { .. } => true,
    }
}

fn keep_newest_images(messages: &mut [Message], max_images: usize) {
    let mut images_left = max_images;
    for content in messages.iter_mut().rev().flat_map(Message::contents_mut) {
        if content.images.len() > images_left {
            let hidden = content.images.len() - images_left;
            content.text += &format!("\n[{hidden} image(s) cannot be shown.]");
            content.images.truncate(images_left);
        }
        images_left -= content.images.len();
    }
}

fn fill_empty_answers(messages: &mut [Message]) {
    for message in messages {
        if let Message::Assistant(answer) = message
            && answer.calls.is_empty()
            && answer.text.trim().is_empty()
        {
            answer.text = EMPTY_ANSWER.into();
        }
    }
}

fn join_user_messages(messages: &mut Vec<Message>) {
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
