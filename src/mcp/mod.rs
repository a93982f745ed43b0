//! Supervised connections to the MCP servers of skills, and the helper processes of skills.
//!
//! A call goes from a [`Bridge`], which stands for a server across its restarts, to the
//! [`Session`] of the server's current run. The session's `connection` matches answers to
//! requests, and a `transport` moves the messages: `lines` on a pipe, or `remote` over HTTP.
//! The loop in `restart` keeps servers and helper processes running.

mod bridge;
mod call;
mod connection;
pub mod fatal_lines;
mod grants_cache;
mod handshake;
mod http_headers;
mod inline_files;
mod lines;
pub mod oauth;
mod pending;
mod polling;
pub mod process;
pub mod protocol;
mod remote;
mod request;
mod restart;
mod restart_policy;
pub mod rpc;
pub mod server;
pub mod service;
pub mod services;
mod session;
mod snapshot;
mod standalone;
mod supervision;
mod supervisor;
mod tool_list;
mod transport;
mod tunnel;

pub use self::{
    bridge::{Bridge, Pushes},
    call::{CallError, ProgressSender, RawJson},
    session::Session,
    snapshot::{CurrentSnapshot, Snapshot},
    standalone::Standalone,
    supervision::Supervision,
    supervisor::BridgeState,
    tunnel::{MISSING_PROGRAM_FIX, Tunnel},
};
