//! HTTP plumbing that the API, the gateway, the proxies and the MCP client share.

pub mod body;
pub mod client;
pub mod credentials;
pub mod quota;
pub mod response;
pub mod server;
