//! What the assistant says to a chat.

use super::names::ChatId;

/// A message that is ready for the outbox: redacted, and split to fit its chat.
#[derive(Debug, Clone)]
pub struct Outgoing {
    pub chat: ChatId,
    /// Each piece is sent as one message. There are none if there was no text.
    pub pieces: Vec<String>,
    /// JSON for `$reply`. Without it, that of the chat's last message is used.
    pub reply: Option<String>,
    /// The path of the host's copy of a file. The one piece is then its caption.
    pub file: Option<String>,
}
