//! The requests that wait for a server's answer.

use std::{
    collections::HashMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use serde_json::Value;
use tokio::sync::oneshot;

use super::{
    call::{CallError, ProgressSender, RawJson},
    request::RequestId,
};
use crate::domain::sync::lock;

pub type Answer = Result<RawJson, CallError>;

struct WaitingCaller {
    answer: oneshot::Sender<Answer>,
    progress: Option<ProgressSender>,
}

#[derive(Default)]
pub struct PendingRequests {
    callers: Mutex<HashMap<RequestId, WaitingCaller>>,
    last_id: AtomicU64,
}

impl PendingRequests {
    pub fn next_id(&self) -> RequestId {
        RequestId(self.last_id.fetch_add(1, Ordering::Relaxed) + 1)
    }

    /// Registers a request, and returns the receiver of its answer.
    pub fn insert(
        &self,
        id: RequestId,
        progress: Option<ProgressSender>,
    ) -> oneshot::Receiver<Answer> {
        let (answer, receiver) = oneshot::channel();
        lock(&self.callers).insert(id, WaitingCaller { answer, progress });
        receiver
    }

    /// Hands an answer to its caller. Returns whether the request was pending.
    pub fn answer(&self, id: RequestId, answer: Answer) -> bool {
        let Some(caller) = lock(&self.callers).remove(&id) else {
            return false;
        };
        let _ = caller.answer.send(answer);
        true
    }

    /// Hands the params of a progress notification to the caller that they name. They are dropped
    /// if that caller is behind, so that it cannot hold up the others.
    pub fn report_progress(&self, params: Value) {
        let Some(id) = RequestId::from_value(&params["progressToken"]) else {
            return;
        };
        if let Some(caller) = lock(&self.callers).get(&id)
            && let Some(progress) = &caller.progress
        {
            let _ = progress.try_send(params);
        }
    }

    /// Forgets a request. Returns whether it was pending.
    pub fn remove(&self, id: RequestId) -> bool {
        lock(&self.callers).remove(&id).is_some()
    }

    /// Forgets every request. Each caller sees its receiver close.
    pub fn clear(&self) {
        lock(&self.callers).clear();
    }
}
