//! Checks that this machine can run a config, and says how to fix each problem.

mod check;
mod diagnosis;
mod examine;
mod finding;
pub mod live;
pub mod models;
mod mounts;
pub mod packages;
mod probe;
mod runtime;
pub mod sandbox_servers;
pub mod stranded;
mod transcription;

pub use self::{
    check::{Check, Level},
    examine::{Daemon, examine},
};
