//! The revisions of MCP that a client may speak.

use rmcp::model::ProtocolVersion;
use serde_json::{Value, json};

use crate::mcp::rpc;

/// Whether a revision is 2026-07-28 or later, where there is no handshake and each request
/// stands alone.
pub fn is_stateless(version: Option<&str>) -> bool {
    // Revisions are dates, so their text sorts by age.
    version.is_some_and(|version| version >= ProtocolVersion::NO_INITIALIZE.as_str())
}

/// The revision to answer an `initialize` with. It is the requested one, if we know that and it
/// has a handshake.
pub fn negotiate(requested: Option<&str>) -> ProtocolVersion {
    match requested.and_then(find) {
        Some(version) if version.has_initialize() => version.clone(),
        _ => ProtocolVersion::LATEST_WITH_INITIALIZE,
    }
}

/// Refuses a revision that we do not know. A client need not name one.
pub(super) fn check_supported(version: Option<&str>) -> Result<(), Value> {
    match version {
        Some(version) if find(version).is_none() => Err(json!({
            "code": rpc::UNSUPPORTED_VERSION,
            "message": "unsupported protocol version",
            "data": {"supported": ProtocolVersion::KNOWN_VERSIONS, "requested": version},
        })),
        _ => Ok(()),
    }
}

pub(super) fn incomplete_meta_error() -> Value {
    rpc::error(
        rpc::INVALID_PARAMS,
        "from 2026-07-28, `_meta` must hold the protocol version and the client's capabilities",
    )
}

fn find(version: &str) -> Option<&'static ProtocolVersion> {
    ProtocolVersion::KNOWN_VERSIONS
        .iter()
        .find(|known| known.as_str() == version)
}
