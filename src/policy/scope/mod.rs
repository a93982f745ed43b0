//! Which of a server's tools a scope grants, and on what terms.
//!
//! A [`Policy`] is what the config says. Applied to the tools that a server really has, it gives
//! [`Grants`]. Each [`Grant`] rebuilds the arguments of the calls to one tool.

mod arguments;
mod grants;
mod lock;
pub mod prompts;
mod schema;
mod terms;

pub use self::{
    grants::{Grant, Grants},
    lock::{LockedTool, LockedTools},
    schema::declared_arguments,
    terms::{Ceiling, Policy, Rule},
};
