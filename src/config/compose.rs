//! Turns the assistant's text into messages that a chat's channel accepts.

use super::desired::Desired;
use crate::{
    domain::{message::Outgoing, names::ChatId, redact, text::clip},
    policy::split::split,
};

/// The longest reply in bytes, before it is split.
const MAX_REPLY: usize = 256 << 10;

const MAX_CAPTION_CHARS: usize = 1000;

impl Desired {
    /// Redacts `text`, and splits it into as many pieces as the chat needs. `reply` is JSON for
    /// `$reply`.
    pub fn compose(&self, chat: &ChatId, text: &str, reply: Option<&str>) -> Outgoing {
        let channel = self.channels.get(chat.skill());
        let outbound = channel.and_then(|channel| channel.outbound.as_ref());
        let max_chars = outbound.map_or(usize::MAX, |outbound| outbound.max_chars as usize);
        let text = clip(&redact::text(text), MAX_REPLY);
        Outgoing {
            chat: chat.clone(),
            pieces: split(&text, self.prefix_for(chat), max_chars),
            reply: reply.map(Into::into),
            file: None,
        }
    }

    /// A message that carries the file at `path`, with a caption that is cut to one piece.
    pub fn compose_file(&self, chat: &ChatId, caption: &str, path: &str) -> Outgoing {
        let prefix = self.prefix_for(chat);
        let pieces = split(
            &clip(caption, 4 * MAX_CAPTION_CHARS),
            prefix,
            MAX_CAPTION_CHARS,
        );
        let caption = pieces.into_iter().next().or(prefix.map(Into::into));
        Outgoing {
            chat: chat.clone(),
            pieces: vec![caption.unwrap_or_default()],
            reply: None,
            file: Some(path.into()),
        }
    }

    fn prefix_for(&self, chat: &ChatId) -> Option<&str> {
        self.channels.get(chat.skill())?.prefix.as_deref()
    }
}
