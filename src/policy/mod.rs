//! Decisions as pure functions: no clock, file, socket or runtime.

pub mod address;
pub mod backoff;
pub mod calendar;
pub mod command;
pub mod disk;
pub mod environment;
pub mod erasure;
pub mod installation;
pub mod jq;
mod jq_regex;
pub mod likeness;
pub mod meter;
pub mod model_request;
pub mod mount;
pub mod oauth;
pub mod pin;
pub mod ranking;
pub mod retention;
pub mod retry;
pub mod saved_state;
pub mod scope;
pub mod split;
pub mod terms;
pub mod words;
