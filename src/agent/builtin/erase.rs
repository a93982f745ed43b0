//! Takes exchanges out of a stored conversation. The host calls this for `forget`.

use std::path::PathBuf;

use serde_json::value::RawValue;

use super::{
    conversation::Conversation,
    message::{Message, pictures},
    picture::Picture,
    prefix::Prefix,
};

/// The host starts each prompt with this.
const PROMPT_START: &str = "<chat ";

pub struct Remainder {
    pub json: String,
    pub erased_exchanges: usize,
    /// The images of those exchanges, as paths in the agent's `HOME`.
    pub pictures: Vec<PathBuf>,
}

/// An exchange is a prompt with all that follows it, up to the next. `is_erased` is given each
/// message as JSON. The system prompt goes too, and the next turn makes a new one.
///
/// Returns `None` for a conversation of another engine.
pub fn without_exchanges(
    stored: &RawValue,
    is_erased: impl Fn(&str) -> bool,
    change_summary: impl FnOnce(&str) -> String,
) -> Option<Remainder> {
    let mut conversation = Conversation::parse(stored)?;
    conversation.renew(Prefix::default());
    conversation.summary = change_summary(&conversation.summary);

    let is_erased = |message| serde_json::to_string(message).is_ok_and(|json| is_erased(&json));
    let messages = std::mem::take(&mut conversation.messages);
    let mut erased_exchanges = 0;
    let mut erased_pictures = Vec::new();
    for exchange in messages.chunk_by(|_, next| !is_prompt(next)) {
        if exchange.iter().any(is_erased) {
            erased_exchanges += 1;
            erased_pictures.extend(pictures(exchange).map(Picture::path_in_home));
        } else {
            conversation.messages.extend_from_slice(exchange);
        }
    }
    Some(Remainder {
        json: serde_json::to_string(&conversation).ok()?,
        erased_exchanges,
        pictures: erased_pictures,
    })
}

fn is_prompt(message: &Message) -> bool {
    matches!(message, Message::User(content) if content.text.starts_with(PROMPT_START))
}
