//! OpenAI's Responses API. Nothing is stored at the provider, so each request carries the whole
//! conversation.

mod body;
mod stream;

pub use self::{body::Body, stream::Stream};
