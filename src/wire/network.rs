//! What a sandbox is told of its `network`. It only says where to listen: the host judges every
//! connection.

use std::{collections::BTreeMap, net::SocketAddr};

use serde::{Deserialize, Serialize};

/// This variable is set in a sandbox whose first process is to resolve names and relay connections.
pub const EGRESS_VARIABLE: &str = "NONNACLAW_EGRESS";

/// The paths on the socket that the proxy serves start with this.
pub const PATH_PREFIX: &str = "/network/";

/// A request for this path on the socket is upgraded. The host then writes [`NamedPorts`] as a line
/// of JSON, at once and whenever they change.
pub const PORTS_PATH: &str = "/network/ports";

/// A request for this path, followed by a name, says that a program looked the name up and then
/// tried a port on which nothing listens.
pub const CLOSED_PORT_PATH: &str = "/network/closed-port/";

/// The address of the sandbox's resolver. Libraries that read no `resolv.conf` ask here too.
pub const RESOLVER: &str = "127.0.0.1";

/// The ports that a `network` names.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NamedPorts {
    /// Those of the entries with a `*`.
    pub of_any_name: Vec<u16>,
    pub by_name: BTreeMap<String, Vec<u16>>,
    /// The loopback addresses that lead to the host, each with the host that its entry names.
    pub loopback: BTreeMap<SocketAddr, String>,
}
