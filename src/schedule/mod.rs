//! Schedules and tasks: when they run, and how a due one reaches the inbox.

mod actions;
mod clock_jump;
mod follow;
mod listing;
mod scheduler;
pub mod task;
#[cfg(test)]
mod tests;

pub use self::{
    actions::{Action, ActionError, act, declare},
    follow::follow_chats,
    listing::{ListedTask, TaskQuery, list, list_as_declared},
    scheduler::run,
};
