//! HTTP plumbing that the gateway, the proxies and the MCP client share.

pub mod body;
pub mod client;
