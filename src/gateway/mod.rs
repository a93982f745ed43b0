//! The ways into the daemon for all but its operator: each sandbox's socket, and the optional TCP
//! port.

pub mod mcp;
mod port;
mod socket;

pub use self::{port::Port, socket::Sockets};
