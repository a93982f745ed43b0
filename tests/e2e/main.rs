//! The real binary, with real containers and servers on loopback. `scripts/test` installs what these need.

mod harness;

mod api;
mod approvals;
mod bridges;
mod channels;
mod claude_code;
mod config;
mod conformance;
mod engine;
mod faults;
mod fuzzed;
mod host_tools;
mod hostile;
mod image;
mod import;
mod ipc;
mod layout;
mod migration;
mod money;
mod odd_text;
mod ollama;
mod presets;
mod properties;
mod providers;
mod real_servers;
mod record;
mod reload;
mod sandbox;
mod schedules;
mod scopes;
mod skill;
mod store;
mod terminal;
mod turns;
mod web;
