//! The words that all other modules share: ids, time, events and errors.

pub mod audit;
pub mod clock;
pub mod event;
pub mod failure;
pub mod hints;
pub mod ids;
pub mod json;
pub mod log_file;
pub mod message;
pub mod money;
pub mod names;
pub mod owner;
pub mod redact;
pub mod state_dir;
pub mod sync;
pub mod tasks;
pub mod text;
pub mod time;
pub mod words;
