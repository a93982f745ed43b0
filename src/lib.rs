//! A personal assistant that lives in your chats. `docs/architecture.md` is the map.

pub mod agent;
pub mod bridge;
pub mod channel;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod dispatch;
pub mod gateway;
pub mod group;
pub mod host;
pub mod import;
pub mod ollama;
pub mod rules;
pub mod sandbox;
pub mod schedule;
pub mod store;
pub mod wire;
