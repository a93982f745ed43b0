//! What a call to a server gives back.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;

/// One JSON value, exactly as the server wrote it.
#[derive(Debug, Clone)]
pub struct RawJson(pub Bytes);

impl RawJson {
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.0)
    }
}

impl From<Value> for RawJson {
    fn from(value: Value) -> Self {
        Self(value.to_string().into())
    }
}

/// Receives the params of a call's progress notifications.
pub type ProgressSender = mpsc::Sender<Value>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum CallError {
    /// The server never saw the call.
    #[error("{0}")]
    NotSent(String),
    /// The server may have acted on the call.
    #[error("{0}")]
    Lost(String),
    /// The server's JSON-RPC error.
    #[error("the server answered with an error: {}", error_message(.0))]
    Rpc(Value),
}

fn error_message(error: &Value) -> &str {
    error["message"].as_str().unwrap_or("(no message)")
}
