//! The other ends. They do as little as they can, so that the figures are the relay's.

pub mod chat;
pub mod echo;
mod stdio;
pub mod upstream;
