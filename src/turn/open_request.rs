//! A request for approval that its caller still holds.

use std::sync::Arc;

use tokio::{sync::oneshot, time::Instant};

use super::approval_request::ApprovalRequest;
use crate::{
    config::desired::Desired, domain::message::Outgoing, policy::command::Decision, store::Store,
};

pub struct OpenRequest {
    pub request: ApprovalRequest,
    pub answer: oneshot::Receiver<Decision>,
    pub expiry: Instant,
    /// A request that was put off can be taken up only under this config.
    pub desired: Arc<Desired>,
    /// The turn's `unread` when it was last put off.
    pub postponed_for: Option<usize>,
    pub store: Store,
    /// What the admins are told when this is dropped, so that none thinks the call was made.
    pub notice_on_drop: Vec<Outgoing>,
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        for message in self.notice_on_drop.drain(..) {
            // The write is queued at once. The call is not made whether or not it succeeds.
            drop(self.store.run(move |db| db.post(&message)));
        }
    }
}
