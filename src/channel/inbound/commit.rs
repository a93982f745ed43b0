//! The one transaction that stores a poll: its messages, and the position after them.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::{
    admit::{Fate, Fetched, admit, may_admit, needs_detail, record_activity, screen},
    classify::{Class, Classified, ClassifiedPage},
    passed_over::Reason,
};
use crate::{
    config::desired::{Channel, Desired, Group},
    store::{
        Db,
        chats::{Ack, FeedPosition},
        incomplete::IncompleteMessage,
    },
};

pub struct PollCommit {
    pub feed_key: String,
    pub position: FeedPosition,
    /// If this poll ends the feed's history, when it began. A chat that was declared after that
    /// still has its history to come.
    pub history_ended_at: Option<Timestamp>,
    pub page: Arc<ClassifiedPage>,
}

impl PollCommit {
    /// Returns the fate of each message of the page.
    pub fn write(&self, db: &Db, desired: &Desired) -> Result<Vec<Fate>> {
        db.set_feed_position(&self.feed_key, &self.position)?;
        let mut fates = Vec::new();
        for message in &self.page.messages {
            fates.push(write_message(db, desired, message)?);
        }
        if let Some(time) = self.history_ended_at {
            db.mark_past_history(&self.feed_key, time)?;
        }
        for (chat, digests) in &self.page.recent_digests {
            db.set_recent_digests(chat, digests)?;
        }
        Ok(fates)
    }
}

/// Marks a message as seen, and stores it if it is new and its group takes it.
fn write_message(db: &Db, desired: &Desired, message: &Classified) -> Result<Fate> {
    let chat = &message.chat;
    let channel = desired.channels.get(chat.skill());
    let Some(channel) = channel.filter(|_| !message.is_known()) else {
        return Ok(Fate::Ignored);
    };
    // While a reload changes how a skill is polled, two feeds may hold the same message.
    if let Some(key) = &message.key
        && db.seen(chat, key)?.is_some()
    {
        return Ok(Fate::Ignored);
    }
    let group = match message.class {
        Class::New => desired.group_of(chat),
        _ => None,
    };
    let fate = match group {
        Some(group) => write_new(db, desired, channel, group, message)?,
        None => pass_over(db, message)?,
    };
    if let Some(key) = &message.key {
        let inbound = channel.inbound.as_ref();
        let is_wanted = group.is_some() || inbound.is_some_and(|inbound| inbound.ack_ignored);
        let ack = if is_wanted && fate != Fate::Incomplete {
            Ack::Due
        } else {
            Ack::NotDue
        };
        db.mark_seen(
            chat,
            key,
            message.item.time,
            ack,
            message.version.as_deref(),
        )?;
    }
    Ok(fate)
}

fn write_new(
    db: &Db,
    desired: &Desired,
    channel: &Channel,
    group: &Group,
    message: &Classified,
) -> Result<Fate> {
    let Classified { item, chat, .. } = message;
    if !needs_detail(channel, item) {
        // An echo does not wait behind other messages, since the outbox may be waiting for it.
        if let Some(fate) = screen(db, channel, group, message, &Fetched::default())? {
            return Ok(fate);
        }
        let must_wait = may_admit(channel, group, chat, item)
            && (!item.files().is_empty() || db.has_incomplete(chat)?);
        if !must_wait {
            return admit(db, desired, channel, group, message, &Fetched::default());
        }
    }
    db.add_incomplete(&IncompleteMessage {
        chat: chat.clone(),
        key: message.key.clone(),
        item: item.json(),
    })?;
    Ok(Fate::Incomplete)
}

fn pass_over(db: &Db, message: &Classified) -> Result<Fate> {
    record_activity(db, message, None)?;
    if message.class != Class::History {
        return Ok(Fate::Ignored);
    }
    let is_unexpected = message.item.time.is_some() && db.chat_state(&message.chat)?.past_history;
    Ok(Fate::PassedOver(if is_unexpected {
        Reason::DatedAsHistory
    } else {
        Reason::History
    }))
}
