//! Runs a channel's real loops and filters on paused time, against a server in memory.

mod harness;
mod polling;
mod sending;
mod server;
