//! Decisions as pure functions: no clock, file, socket or runtime.

pub mod address;
pub mod calendar;
pub mod jq;
pub mod names;
pub mod pin;
pub mod scope;
pub mod text;
