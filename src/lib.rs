//! A personal assistant that lives in your chats. `docs/architecture.md` is the map.

pub mod agent;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod ollama;
pub mod rules;
pub mod wire;
