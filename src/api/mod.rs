//! The operator's API: HTTP and JSON on the control socket. Whoever can open that socket is an
//! operator. The command line and the web page are its clients, and the metrics are made from its status.

pub mod client;
mod connection;
pub mod error;
mod location;
pub mod page_types;
pub mod paths;
pub mod problems;
pub mod routes;
pub mod socket;
pub mod status;
pub mod types;
