//! Runs a channel's real loops and filters on paused time, against a server in memory.

mod echoes;
mod fetching;
mod harness;
mod lateness;
mod polling;
mod sending;
mod server;
