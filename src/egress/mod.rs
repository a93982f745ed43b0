//! The way from a sandbox to the hosts that its `network` allows.

mod client;
mod ports;
mod proxy;

pub use self::{client::Client, proxy::EgressProxy};
