//! SQLite and its migrations. All SQL lives here, and no policy does.
//!
//! One thread owns the connection. Each [`Store::run`] is one transaction, and its commit wakes
//! whoever waits for the rows that it wrote.

pub mod alerts;
pub mod audit;
mod audit_buffer;
mod calls;
pub mod chats;
pub mod conversations;
mod db;
pub mod erase;
mod erased_pieces;
mod file;
mod handle;
mod hooks;
pub mod inbox;
pub mod incomplete;
pub mod memory_versions;
pub mod original;
pub mod outbox;
mod own_messages;
pub mod page_chat;
pub mod passage_blocks;
pub mod passages;
pub mod progress;
pub mod queue;
pub mod recall;
mod recent_use;
pub mod renames;
pub mod restore;
mod retention;
pub mod said;
mod signs;
pub mod state;
pub mod tasks;
mod turn_search;
pub mod turns;
mod unindexed_files;
pub mod usage;
pub mod web_secrets;

pub use self::{
    db::{Db, Topic},
    file::{backup, verify},
    handle::Store,
};
