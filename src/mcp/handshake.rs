//! Agrees on a revision of MCP with a server. rmcp does the work.

use std::{future, io};

use anyhow::{Context, Result};
use futures::SinkExt;
use rmcp::{
    RoleClient,
    model::{
        ClientCapabilities, ClientJsonRpcMessage, Implementation, InitializeRequestParams,
        ProtocolVersion,
    },
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
};
use serde_json::json;
use tokio_util::sync::PollSender;

use super::{connection::Connection, protocol::VERSION_META_KEY, request::object_members};

/// Answers the server's own requests until it is dropped.
pub type RmcpClient = RunningService<RoleClient, InitializeRequestParams>;

/// Tries `initialize` first, and `server/discover` only if the server refuses that. Most servers
/// use an older revision, and some of those never answer `server/discover`.
pub async fn negotiate(connection: &Connection) -> Result<RmcpClient> {
    let result = match start_rmcp(connection, ClientLifecycleMode::Initialize).await {
        Err(refusal @ ClientInitializeError::JsonRpcError(_)) => {
            let discover = ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::LATEST],
            };
            start_rmcp(connection, discover).await.map_err(|_| refusal)
        }
        result => result,
    };
    result.context("the MCP handshake failed")
}

/// The members of `_meta` that every request must have. In a revision without `initialize`, they
/// tell the server what that request would have told it.
pub fn request_meta(protocol: &ProtocolVersion) -> String {
    if protocol.has_initialize() {
        return String::new();
    }
    object_members(&json!({
        VERSION_META_KEY: protocol,
        "io.modelcontextprotocol/clientInfo": client_description().client_info,
        "io.modelcontextprotocol/clientCapabilities": {},
    }))
}

/// We offer a server nothing: no roots, no sampling and no questions to the user.
fn client_description() -> InitializeRequestParams {
    let implementation = Implementation::new("nonnaclaw", env!("CARGO_PKG_VERSION"));
    InitializeRequestParams::new(ClientCapabilities::default(), implementation)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
}

async fn start_rmcp(
    connection: &Connection,
    mode: ClientLifecycleMode,
) -> Result<RmcpClient, ClientInitializeError> {
    let incoming = connection.messages_for_rmcp();
    let outgoing = PollSender::new(connection.outgoing.clone())
        .sink_map_err(|_| io::Error::other("the server is gone"))
        .with(|message: ClientJsonRpcMessage| future::ready(to_line(&message)));
    client_description()
        .serve_with_lifecycle((outgoing, incoming), mode)
        .await
}

fn to_line(message: &ClientJsonRpcMessage) -> io::Result<String> {
    Ok(serde_json::to_string(message)? + "\n")
}
