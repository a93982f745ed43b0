//! Checks that this machine can run a config, and says how to fix each problem.

mod check;
mod examine;
pub mod live;
mod models;
mod runtime;

pub use self::{
    check::{Check, Level},
    examine::{Daemon, examine},
};
