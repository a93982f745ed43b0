//! The running requests that their clients can cancel.

use std::{collections::HashMap, sync::Mutex};

use tokio_util::sync::{CancellationToken, WaitForCancellationFuture};

use super::client::Client;
use crate::domain::{names::Name, sync::lock};

#[derive(Default)]
pub struct RunningRequests(Mutex<HashMap<RequestKey, CancellationToken>>);

/// The key includes the group, so that no client can cancel a request of another group.
#[derive(Clone, PartialEq, Eq, Hash)]
struct RequestKey {
    group: Name,
    session_and_id: String,
}

/// A request can be cancelled until this is dropped.
pub struct RunningRequest<'a> {
    requests: &'a RunningRequests,
    key: RequestKey,
    token: CancellationToken,
}

impl RunningRequests {
    /// Returns `None` for a client without a session, because its id could be that of any other
    /// such client. It cancels a request by closing the connection.
    pub fn register(&self, client: &Client, id: &str) -> Option<RunningRequest<'_>> {
        if !client.has_session() {
            return None;
        }
        let key = RequestKey::new(client, id);
        let token = CancellationToken::new();
        lock(&self.0).insert(key.clone(), token.clone());
        Some(RunningRequest {
            requests: self,
            key,
            token,
        })
    }

    pub fn cancel(&self, client: &Client, id: &str) {
        if let Some(token) = lock(&self.0).remove(&RequestKey::new(client, id)) {
            token.cancel();
        }
    }
}

impl RequestKey {
    fn new(client: &Client, id: &str) -> Self {
        Self {
            group: client.caller.group.clone(),
            session_and_id: [&client.session, " ", id].concat(),
        }
    }
}

impl RunningRequest<'_> {
    pub fn cancelled(&self) -> WaitForCancellationFuture<'_> {
        self.token.cancelled()
    }
}

impl Drop for RunningRequest<'_> {
    fn drop(&mut self) {
        lock(&self.requests.0).remove(&self.key);
    }
}
