//! Parses what a client sends, and checks it against our limits.

use std::slice;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    message::{Message, Params},
    response,
};
use crate::{domain::text::clip, mcp::rpc, wire::json::repair};

/// The size limit for an id and for a progress token. We repeat them in every response and
/// notification.
const MAX_ID_SIZE: usize = 256;

const MAX_BATCH_LENGTH: usize = 64;

/// The reason for a refusal may quote the input, so it is cut to this length.
const MAX_REASON_LENGTH: usize = 200;

/// What one HTTP body or one line holds.
pub enum Messages {
    Single(Box<Message>),
    /// A batch that [`parse`] returns is never empty.
    Batch(Vec<Message>),
}

impl Messages {
    pub fn first(&self) -> &Message {
        &self.as_slice()[0]
    }

    pub fn any(&self, condition: impl Fn(&Message) -> bool) -> bool {
        self.as_slice().iter().any(condition)
    }

    fn as_slice(&self) -> &[Message] {
        match self {
            Self::Single(message) => slice::from_ref(message),
            Self::Batch(messages) => messages,
        }
    }
}

/// Parses a message or a batch. If `body` is neither, the error is the response to send.
pub fn parse(body: &[u8]) -> Result<Messages, Bytes> {
    let json = repair(body);
    let parsed = if is_batch(body) {
        serde_json::from_str(&json).map(Messages::Batch)
    } else {
        serde_json::from_str(&json).map(Messages::Single)
    };
    let messages = parsed.map_err(|error| {
        let code = if error.is_data() {
            rpc::INVALID_REQUEST
        } else {
            rpc::PARSE_ERROR
        };
        refusal(body, code, &error.to_string())
    })?;
    check(&messages).map_err(|reason| refusal(body, rpc::INVALID_REQUEST, &reason))?;
    Ok(messages)
}

fn is_batch(body: &[u8]) -> bool {
    body.trim_ascii_start().starts_with(b"[")
}

fn check(messages: &Messages) -> Result<(), String> {
    if messages.any(|message| message.id.is_none() && message.method.is_none()) {
        return Err("a message needs a `method`".into());
    }
    if messages.any(has_long_id_or_token) {
        return Err(format!(
            "an id or a progress token may have at most {MAX_ID_SIZE} bytes"
        ));
    }
    if !(1..=MAX_BATCH_LENGTH).contains(&messages.as_slice().len()) {
        return Err(format!(
            "a batch must hold 1 to {MAX_BATCH_LENGTH} messages"
        ));
    }
    Ok(())
}

fn has_long_id_or_token(message: &Message) -> bool {
    let id_size = message.id.as_ref().map_or(0, |id| id.get().len());
    let token = message.params.meta.progress_token.as_ref();
    let token_size = token.map_or(0, |token| token.to_string().len());
    id_size > MAX_ID_SIZE || token_size > MAX_ID_SIZE
}

/// The error response to a body that is not valid.
fn refusal(body: &[u8], code: i64, reason: &str) -> Bytes {
    let request = Message {
        id: usable_id(body),
        method: None,
        params: Params::default(),
    };
    response::error(&request, rpc::error(code, &clip(reason, MAX_REASON_LENGTH)))
}

/// The id in a body that is not valid, if there is one that we can repeat.
fn usable_id(body: &[u8]) -> Option<Box<RawValue>> {
    #[derive(Deserialize)]
    struct OnlyId {
        id: Box<RawValue>,
    }

    if is_batch(body) {
        return None;
    }
    let OnlyId { id } = serde_json::from_slice(body).ok()?;
    (id.get().len() <= MAX_ID_SIZE).then_some(id)
}
