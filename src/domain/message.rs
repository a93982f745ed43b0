//! What the assistant says to a chat.

use std::time::Duration;

use serde_json::Value;

use super::names::ChatId;

/// The text of a schedule's run says when it was due, if the run or its send is later than this.
pub const MAX_DELAY: Duration = Duration::from_secs(30);

/// A message that is ready for the outbox: redacted, and split to fit its chat.
#[derive(Debug, Clone)]
pub struct Outgoing {
    pub chat: ChatId,
    /// Each piece is sent as one message. There are none if there was no text.
    pub pieces: Vec<String>,
    /// JSON for `$reply`. Without it, that of the chat's last message is used.
    pub reply: Option<String>,
    /// The path of the host's copy of a file, or for the web page, its path in the sandbox. The one
    /// piece is then its caption.
    pub file: Option<String>,
    /// It is not in the conversation of the chat's group, so the chat's next turn is shown it.
    pub is_unknown_to_model: bool,
    /// The code of the approval that it asks for.
    pub approval: Option<String>,
    /// What is sent in place of the first piece, if that waits for longer than [`MAX_DELAY`].
    pub late_text: Option<String>,
    pub is_alert: bool,
}

impl Outgoing {
    pub fn new(chat: &ChatId, pieces: Vec<String>) -> Self {
        Self {
            chat: chat.clone(),
            pieces,
            reply: None,
            file: None,
            is_unknown_to_model: false,
            approval: None,
            late_text: None,
            is_alert: false,
        }
    }

    pub fn unknown_to_model(self) -> Self {
        Self {
            is_unknown_to_model: true,
            ..self
        }
    }
}

/// `reply` is the JSON for `$reply`.
pub fn names_a_thread(reply: &str) -> bool {
    let reply: Value = serde_json::from_str(reply).unwrap_or_default();
    !reply["thread"].is_null() && reply["thread"] != ""
}
