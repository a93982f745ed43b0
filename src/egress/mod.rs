//! The way from a sandbox to the hosts that its `network` allows.

mod client;
mod connect;
mod destination;
mod hint;
mod loopback_hints;
mod plain_http;
mod ports;
mod proxy;
pub mod relayed;
mod stream;
mod trail;
mod upstream;

pub use self::{
    client::Client, connect::own_networks, loopback_hints::LoopbackHints, proxy::EgressProxy,
};
