//! What is happening now, for whoever is watching. The store has all of it but approvals and drafts.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

use super::approval_request::ApprovalRequest;
use crate::{
    domain::{
        event::Event,
        ids::TurnId,
        names::{ChatId, Name},
        redact,
        sync::lock,
    },
    store::turns::TimedEvent,
};

/// A watcher that falls further behind than this misses some.
const MAX_BACKLOG: usize = 256;

/// Drafts are large and frequent, and only the newest of each turn matters.
const MAX_DRAFT_BACKLOG: usize = 16;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Turn {
        id: TurnId,
        group: Name,
        chat: ChatId,
        event: TimedEvent,
    },
    Approval(ApprovalRequest),
}

/// A turn's reply as far as the model has written it. It replaces the turn's earlier drafts, and
/// may be shorter than they were. Only the reply itself is final.
pub struct Draft {
    pub chat: ChatId,
    pub text: String,
}

#[derive(Clone)]
pub struct ActivityFeed {
    activity: broadcast::Sender<Arc<Activity>>,
    drafts: broadcast::Sender<Arc<Draft>>,
    /// The latest of each running turn on the web page, for a browser that comes later.
    page_drafts: Arc<Mutex<HashMap<ChatId, Arc<Draft>>>>,
}

impl Default for ActivityFeed {
    fn default() -> Self {
        Self {
            activity: broadcast::Sender::new(MAX_BACKLOG),
            drafts: broadcast::Sender::new(MAX_DRAFT_BACKLOG),
            page_drafts: Arc::default(),
        }
    }
}

impl ActivityFeed {
    pub fn subscribe(&self) -> broadcast::Receiver<Arc<Activity>> {
        self.activity.subscribe()
    }

    pub fn publish(&self, activity: Activity) {
        if let Activity::Turn { chat, event, .. } = &activity
            && matches!(event.event, Event::End(_))
        {
            lock(&self.page_drafts).remove(chat);
        }
        // This fails only when nobody is watching.
        let _ = self.activity.send(Arc::new(activity));
    }

    pub fn subscribe_to_drafts(&self) -> broadcast::Receiver<Arc<Draft>> {
        self.drafts.subscribe()
    }

    /// The text is redacted.
    pub fn publish_draft(&self, chat: &ChatId, text: &str) {
        if self.drafts.receiver_count() == 0 && !chat.is_page() {
            return;
        }
        let draft = Arc::new(Draft {
            chat: chat.clone(),
            text: redact::text(text).into(),
        });
        if chat.is_page() {
            lock(&self.page_drafts).insert(chat.clone(), draft.clone());
        }
        let _ = self.drafts.send(draft);
    }

    /// It is empty unless a turn is running in this chat of the web page.
    pub fn latest_draft(&self, chat: &ChatId) -> String {
        let draft = lock(&self.page_drafts).get(chat).cloned();
        draft.map_or_else(String::new, |draft| draft.text.clone())
    }
}
