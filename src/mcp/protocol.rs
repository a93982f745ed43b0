//! Names from the MCP specification that several files need.

pub const INITIALIZE: &str = "initialize";
pub const INITIALIZED: &str = "notifications/initialized";
pub const CANCELLED: &str = "notifications/cancelled";
pub const CALL_TOOL: &str = "tools/call";

/// The key in a request's `_meta` that names the revision, in revisions without a handshake.
pub const VERSION_META_KEY: &str = "io.modelcontextprotocol/protocolVersion";

/// The HTTP header that names the revision.
pub const VERSION_HEADER: &str = "mcp-protocol-version";
