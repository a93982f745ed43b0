//! The names and encodings from the MCP specification that both a client and a server need.

use base64::prelude::*;

pub const INITIALIZE: &str = "initialize";
pub const INITIALIZED: &str = "notifications/initialized";
pub const CANCELLED: &str = "notifications/cancelled";
pub const CALL_TOOL: &str = "tools/call";

/// The key in a request's `_meta` that names the revision, in revisions without a handshake.
pub const VERSION_META_KEY: &str = "io.modelcontextprotocol/protocolVersion";

/// The HTTP header that names the revision.
pub const VERSION_HEADER: &str = "mcp-protocol-version";
pub const SESSION_HEADER: &str = "mcp-session-id";
pub const METHOD_HEADER: &str = "mcp-method";
pub const NAME_HEADER: &str = "mcp-name";

pub const EVENT_STREAM: &str = "text/event-stream";

/// Text that a header cannot carry unchanged is sent in base64, between these two markers.
const ENCODED_START: &str = "=?base64?";
const ENCODED_END: &str = "?=";

/// Encodes text that a header would not carry unchanged, or that looks as if it were encoded.
pub fn encode_header(text: String) -> String {
    let is_printable_ascii = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if is_printable_ascii && text.trim() == text && !text.starts_with("=?") {
        return text;
    }
    let encoded = BASE64_STANDARD.encode(text);
    format!("{ENCODED_START}{encoded}{ENCODED_END}")
}

pub fn decode_header(header: &str) -> Option<String> {
    let encoded = header
        .strip_prefix(ENCODED_START)
        .and_then(|rest| rest.strip_suffix(ENCODED_END));
    match encoded {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(header.into()),
    }
}
