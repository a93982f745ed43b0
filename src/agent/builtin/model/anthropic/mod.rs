//! Anthropic's Messages API.

mod body;
mod stream;

pub use self::{body::Body, stream::Stream};
