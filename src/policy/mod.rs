//! Decisions as pure functions: no clock, file, socket or runtime.

pub mod address;
pub mod backoff;
pub mod calendar;
pub mod command;
pub mod inference;
pub mod jq;
pub mod mount;
pub mod pin;
pub mod scope;
pub mod split;
