//! What is happening now, for whoever is watching. The store has all of it but approvals and drafts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

use crate::{
    domain::{
        ids::TurnId,
        names::{ChatId, Name},
        text::one_line,
    },
    store::turns::TimedEvent,
};

/// A watcher that falls further behind than this misses some.
const MAX_BACKLOG: usize = 256;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Turn {
        id: TurnId,
        group: Name,
        chat: ChatId,
        event: TimedEvent,
    },
    /// A turn's reply as far as the model has written it. It replaces the turn's earlier drafts,
    /// and may be shorter than they were. Only the reply itself is final.
    Draft {
        id: TurnId,
        group: Name,
        chat: ChatId,
        text: String,
    },
    Approval(ApprovalRequest),
}

/// A call that waits for an admin.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ApprovalRequest {
    pub code: String,
    pub group: Name,
    pub tool: String,
    /// Exactly what the server would get.
    pub arguments: String,
}

impl ApprovalRequest {
    /// The question for the admin.
    pub fn text(&self) -> String {
        let Self { code, group, .. } = self;
        let tool = one_line(&self.tool);
        // The arguments are in a code block, so that no markup in them can hide any part of them.
        let arguments = one_line(&self.arguments).replace('`', "\\u0060");
        format!(
            "The group {group} wants to call {tool} with:\n```\n{arguments}\n```\nAnswer \
             \"approve {code}\" or \"deny {code}\"."
        )
    }
}

#[derive(Clone)]
pub struct ActivityFeed(broadcast::Sender<Arc<Activity>>);

impl Default for ActivityFeed {
    fn default() -> Self {
        Self(broadcast::Sender::new(MAX_BACKLOG))
    }
}

impl ActivityFeed {
    pub fn subscribe(&self) -> broadcast::Receiver<Arc<Activity>> {
        self.0.subscribe()
    }

    pub fn publish(&self, activity: Activity) {
        // This fails only when nobody is watching.
        let _ = self.0.send(Arc::new(activity));
    }
}
