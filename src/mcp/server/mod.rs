//! The server side of the protocol, in every revision from 2024-11-05 on: what a client sends,
//! and what it gets back. Nothing here does any I/O or knows about tools.

pub mod headers;
mod message;
mod parse;
pub mod response;
pub mod revision;

pub use self::{
    message::Message,
    parse::{Messages, parse},
};
