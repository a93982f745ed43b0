//! Turns: one at a time in each group, under a global cap, each in its group's sandbox.
//!
//! The [`queue`] picks a chat whose messages wait, reads them as one batch, and begins the turn's
//! [`record`]. The [`executor`] runs the turn in a sandbox, and gives it what else arrives in its
//! thread. Then one transaction commits how it ended: the reply, the conversation, what becomes of
//! the messages, and the last event.

pub mod active;
pub mod activity;
pub mod approval_request;
pub mod approvals;
mod arrivals;
mod assignment;
pub mod availability;
mod batch;
mod breaker;
pub mod budget;
pub mod commands;
mod commit;
mod exchange;
pub mod executor;
mod interrupted;
pub mod journal;
pub mod open_request;
mod progress;
mod prompt;
pub mod queue;
pub mod record;
mod reminder;
mod repeats;
mod reports;
pub mod requeue;
pub mod reroute;
pub mod restore;
mod slow_loop;
mod system_prompt;
#[cfg(test)]
mod tests;
mod waiting;

#[cfg(test)]
pub use self::{assignment::Assignment, commit::Ending};
