//! One client of one endpoint.

use bytes::Bytes;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::{domain::ids::random_id, mcp::server::response, tools::Caller};

pub struct Client {
    pub caller: Caller,
    /// A session is only a name that keeps the request ids and subscriptions of one client apart
    /// from those of another. It is empty if the client has none.
    pub session: String,
}

impl Client {
    pub fn with_new_session(caller: Caller) -> Self {
        Self {
            caller,
            session: random_id(),
        }
    }

    pub fn has_session(&self) -> bool {
        !self.session.is_empty()
    }
}

/// The stream of our messages to a client. A plain HTTP request has none.
pub type ClientSender = mpsc::Sender<Bytes>;

/// Sends a notification, unless the client has gone.
pub async fn notify(outgoing: &ClientSender, method: &str, params: &Value) {
    let _ = outgoing.send(response::notification(method, params)).await;
}
