//! The way from a sandbox to the hosts that its `network` allows.

mod client;
mod proxy;

pub use self::{client::Client, proxy::EgressProxy};
