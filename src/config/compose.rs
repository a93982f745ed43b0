//! Turns the assistant's text into messages that a chat's channel accepts.

use std::path::Path;

use super::desired::Desired;
use crate::{
    domain::{message::Outgoing, names::ChatId, redact, text::clip},
    policy::{
        jq::sends_caption,
        split::{split, written_prefix},
    },
};

/// The longest reply, before it is split.
const MAX_REPLY_BYTES: usize = 256 << 10;

const MAX_CAPTION_CHARS: usize = 1000;

pub struct OutgoingFile {
    /// A caption that the file cannot carry, because of the mapping or its length. It goes first.
    pub caption: Option<Outgoing>,
    pub file: Outgoing,
}

impl Desired {
    /// Redacts `text`, and splits it into as many pieces as the chat needs. `reply` is JSON for
    /// `$reply`.
    pub fn compose(&self, chat: &ChatId, text: &str, reply: Option<&str>) -> Outgoing {
        self.compose_within(chat, text, reply, self.max_chars(chat))
    }

    /// As [`Self::compose`], but also prepares a first piece that starts with `late_mark`. That
    /// piece is sent instead if the message is late.
    pub fn compose_timed(
        &self,
        chat: &ChatId,
        text: &str,
        reply: Option<&str>,
        late_mark: &str,
    ) -> Outgoing {
        let room = self.max_chars(chat).saturating_sub(late_mark.len());
        if room < late_mark.len() {
            return self.compose(chat, text, reply);
        }
        let message = self.compose_within(chat, text, reply, room);
        let prefix = written_prefix(self.prefix_for(chat));
        let first_piece = message.pieces.first();
        let text = first_piece.and_then(|piece| piece.strip_prefix(&prefix));
        Outgoing {
            late_text: text.map(|text| format!("{prefix}{late_mark}{text}")),
            ..message
        }
    }

    fn compose_within(
        &self,
        chat: &ChatId,
        text: &str,
        reply: Option<&str>,
        max_chars: usize,
    ) -> Outgoing {
        let text = clip(&redact::text(text), MAX_REPLY_BYTES);
        Outgoing {
            reply: reply.map(Into::into),
            ..Outgoing::new(chat, split(&text, self.prefix_for(chat), max_chars))
        }
    }

    /// The messages that carry the file at `path` and its caption.
    pub fn compose_file(&self, chat: &ChatId, caption: &str, path: &Path) -> OutgoingFile {
        let prefix = self.prefix_for(chat);
        let redacted = clip(&redact::text(caption), MAX_REPLY_BYTES);
        let mut pieces = split(&redacted, prefix, MAX_CAPTION_CHARS);
        let takes_caption = self.takes_caption(chat);
        let is_apart = !pieces.is_empty() && (!takes_caption || pieces.len() > 1);
        let text = if !takes_caption {
            // A service lists such a file under its name, so that is what its echo says.
            path.file_name().map(|name| name.to_string_lossy().into())
        } else if is_apart {
            None
        } else {
            pieces.pop()
        };
        OutgoingFile {
            caption: is_apart.then(|| self.compose(chat, caption, None)),
            file: Outgoing {
                file: Some(path.to_string_lossy().into()),
                ..Outgoing::new(
                    chat,
                    vec![text.or(prefix.map(Into::into)).unwrap_or_default()],
                )
            },
        }
    }

    fn max_chars(&self, chat: &ChatId) -> usize {
        let outbound = self.outbound_of(chat);
        outbound.map_or(usize::MAX, |outbound| outbound.max_chars as usize)
    }

    fn takes_caption(&self, chat: &ChatId) -> bool {
        let call = self
            .outbound_of(chat)
            .and_then(|outbound| outbound.file.as_ref());
        call.is_some_and(|call| sends_caption(&call.args))
    }

    fn prefix_for(&self, chat: &ChatId) -> Option<&str> {
        self.channels.get(chat.skill())?.prefix.as_deref()
    }
}
