//! A personal assistant that lives in your chats. `docs/architecture.md` is the map.

pub mod agent;
pub mod alert;
pub mod api;
pub mod channel;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod doctor;
pub mod domain;
pub mod egress;
pub mod gateway;
pub mod http;
pub mod mcp;
pub mod memory;
pub mod ollama;
pub mod packages;
pub mod platform;
pub mod policy;
pub mod proxy;
pub mod sandbox;
pub mod schedule;
pub mod speech;
pub mod store;
pub mod tools;
pub mod turn;
pub mod wire;
