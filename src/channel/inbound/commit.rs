//! The one transaction that stores a poll: its messages, and the position after them.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::{
    admit::{admit, record_activity},
    classify::{Class, Classified, ClassifiedPage},
};
use crate::{
    config::desired::Desired,
    domain::names::{ChatId, Name},
    store::{
        Db,
        chats::{Ack, FeedPosition},
        inbox::Kind,
    },
};

pub struct Commit {
    pub feed_key: String,
    pub position: FeedPosition,
    /// If this poll ends the feed's history, when it began. A chat that was declared after that
    /// still has its history to come.
    pub history_ended_at: Option<Timestamp>,
    pub batch: Arc<ClassifiedPage>,
    /// When the last poll before this one began.
    pub last_polled_at: Option<Timestamp>,
}

/// What the audit trail says about a message that was put into the inbox.
pub struct Admitted {
    pub group: Name,
    pub chat: ChatId,
    pub detail: String,
}

impl Commit {
    pub fn write(&self, db: &Db, desired: &Desired) -> Result<Vec<Admitted>> {
        db.set_feed_position(&self.feed_key, &self.position)?;
        if let Some(time) = self.history_ended_at {
            db.mark_past_history(&self.feed_key, time)?;
        }
        let mut admitted = Vec::new();
        for message in &self.batch.messages {
            if !message.is_known() {
                admitted.extend(self.write_message(db, desired, message)?);
            }
        }
        for (chat, digests) in &self.batch.recent_digests {
            db.set_recent_digests(chat, digests)?;
        }
        Ok(admitted)
    }

    /// Marks a message as seen, and puts it into the inbox if it is new and its group takes it.
    fn write_message(
        &self,
        db: &Db,
        desired: &Desired,
        message: &Classified,
    ) -> Result<Option<Admitted>> {
        let chat = &message.chat;
        let Some(channel) = desired.channels.get(chat.skill()) else {
            return Ok(None);
        };
        let group = match message.class {
            Class::New => desired.group_of(chat),
            _ => None,
        };
        if let Some(key) = &message.key {
            // While a reload changes how a skill is polled, two feeds may hold the same message.
            if db.seen(chat, key)?.is_some() {
                return Ok(None);
            }
            let inbound = channel.inbound.as_ref();
            let ack = if group.is_some() || inbound.is_some_and(|inbound| inbound.ack_ignored) {
                Ack::Due
            } else {
                Ack::NotDue
            };
            db.mark_seen(chat, key, message.item.time, ack)?;
        }

        let Some(group) = group else {
            record_activity(db, message, None)?;
            return Ok(None);
        };
        let role = match admit(db, channel, group, message, self.last_polled_at)? {
            Some(Kind::Turn) => "starts a turn",
            Some(Kind::Context) => "kept as context",
            Some(Kind::Command) => "a command",
            None => return Ok(None),
        };
        Ok(Some(Admitted {
            group: group.name.clone(),
            chat: chat.clone(),
            detail: format!("from {}: {role}", message.item.sender()),
        }))
    }
}
