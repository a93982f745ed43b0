//! Counts the messages that are not answered, and writes the counts to the audit trail.

use std::{collections::BTreeMap, mem, sync::Mutex, time::Duration};

use tokio::{sync::Notify, time::sleep};

use crate::{
    domain::{
        audit::AuditKind,
        names::{ChatId, Name},
        sync::lock,
    },
    store::Store,
};

/// The counts are written at most this often.
const WRITE_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// It was there when its chat was declared.
    History,
    /// It turned up later, with an old date. That also happens when a clock or a zone is wrong.
    DatedAsHistory,
    Echo,
    EchoOfErased,
    UnlistedSender,
    Unreadable,
}

impl Reason {
    fn audit_kind(self) -> AuditKind {
        match self {
            Self::History | Self::Echo | Self::EchoOfErased | Self::UnlistedSender => {
                AuditKind::Message
            }
            Self::DatedAsHistory | Self::Unreadable => AuditKind::Error,
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::History => "from before the chat was declared",
            Self::DatedAsHistory => {
                "taken for history; if that is wrong, check the server's clock and zone"
            }
            Self::Echo => "the same text as a reply, so taken for its echo",
            Self::EchoOfErased => "like a reply that `forget` has erased, so taken for its echo",
            Self::UnlistedSender => "from a sender who is not in `senders`",
            Self::Unreadable => "damaged in the store",
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Subject {
    group: Name,
    chat: ChatId,
    reason: Reason,
    /// Present if it is the sender who is not allowed, and the mapping has named them.
    unlisted_sender: Option<ChatId>,
}

impl Subject {
    fn description(&self) -> String {
        match &self.unlisted_sender {
            Some(sender) => format!("from {sender}, who is not in `senders`"),
            None => self.reason.description().into(),
        }
    }
}

#[derive(Default)]
pub struct PassedOver {
    counts: Mutex<BTreeMap<Subject, u64>>,
    counted: Notify,
}

impl PassedOver {
    pub fn count(&self, group: &Name, chat: &ChatId, reason: Reason) {
        self.add(Subject {
            group: group.clone(),
            chat: chat.clone(),
            reason,
            unlisted_sender: None,
        });
    }

    /// Each sender is counted apart, so that the owner can find the id to put in `senders`.
    pub fn count_unlisted(&self, group: &Name, chat: &ChatId, sender: &str) {
        self.add(Subject {
            group: group.clone(),
            chat: chat.clone(),
            reason: Reason::UnlistedSender,
            unlisted_sender: (!sender.is_empty()).then(|| ChatId::new(chat.skill(), sender)),
        });
    }

    fn add(&self, subject: Subject) {
        *lock(&self.counts).entry(subject).or_default() += 1;
        self.counted.notify_one();
    }

    /// Writes the first counts at once, and gathers those that follow. Never returns.
    pub async fn write_regularly(&self, store: &Store) {
        loop {
            self.counted.notified().await;
            self.write(store);
            sleep(WRITE_INTERVAL).await;
        }
    }

    pub fn write(&self, store: &Store) {
        let counts = mem::take(&mut *lock(&self.counts));
        for (subject, count) in counts {
            let noun = if count == 1 { "message" } else { "messages" };
            let detail = format!("passed over {count} {noun}: {}", subject.description());
            let kind = subject.reason.audit_kind();
            store.audit(&subject.group, kind, &subject.chat, &detail);
        }
    }
}
