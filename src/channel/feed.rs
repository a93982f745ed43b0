//! A feed is one source of messages: a chat that is polled on its own, one poll for all chats, or
//! a server's pushes. This is the part of a feed that its reader shares with the rest of the
//! channel.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use crate::domain::{names::ChatId, sync::lock};

#[derive(Default)]
pub struct FeedStatus {
    /// The feed has got past its history, or has failed once.
    pub ready: bool,
    pub error: Option<String>,
    /// When the last poll that worked began.
    pub last_polled_at: Option<Timestamp>,
    /// The server has been holding the current poll for a while.
    pub poll_is_held: bool,
    /// Counts changes of the mapping or its chats. After each, there may be new history to pass.
    pub config_version: u64,
}

pub struct Feed {
    /// The feed's name in the store and in errors: its chat, or the skill if it serves all chats.
    pub key: String,
    /// Absent if the feed serves all chats.
    pub chat: Option<ChatId>,
    pub status: watch::Sender<FeedStatus>,
    pub stop: CancellationToken,
    poll_requested: Notify,
    last_activity: Mutex<Option<Timestamp>>,
}

impl Feed {
    pub fn new(key: String, chat: Option<ChatId>, stop: CancellationToken) -> Self {
        Self {
            key,
            chat,
            status: watch::Sender::default(),
            stop,
            poll_requested: Notify::new(),
            last_activity: Mutex::default(),
        }
    }

    /// Ends the current pause between polls, or else the next one.
    pub fn request_poll(&self) {
        self.poll_requested.notify_one();
    }

    /// Waits for `duration`, unless a poll is requested or the feed is stopped first.
    pub async fn pause(&self, duration: Duration) {
        if !duration.is_zero() {
            let pause = timeout(duration, self.poll_requested.notified());
            self.stop.run_until_cancelled(pause).await;
        }
    }

    /// Records that a message was received or sent.
    pub fn record_activity(&self, time: Timestamp) {
        *lock(&self.last_activity) = Some(time);
    }

    pub fn last_activity(&self) -> Option<Timestamp> {
        *lock(&self.last_activity)
    }

    pub fn config_version(&self) -> u64 {
        self.status.borrow().config_version
    }

    /// Tells the reader that the mapping or its chats may have changed.
    pub fn config_changed(&self) {
        self.status.send_modify(|status| status.config_version += 1);
    }

    /// Has the feed polled at once, and takes it for not ready until then. A feed whose poll is
    /// held stays ready, since that poll may take long.
    pub fn catch_up_now(&self) {
        self.status
            .send_modify(|status| status.ready &= status.poll_is_held);
        if self.status.borrow().last_polled_at.is_some() {
            self.request_poll();
        }
    }
}

/// The running feeds of one channel, by their keys.
#[derive(Default)]
pub struct Feeds(pub Mutex<HashMap<String, Arc<Feed>>>);

impl Feeds {
    /// The feed that reads a chat.
    pub fn of_chat(&self, chat: &ChatId) -> Option<Arc<Feed>> {
        let feeds = lock(&self.0);
        let feed = feeds.get(&**chat).or_else(|| feeds.get(chat.skill()));
        feed.cloned()
    }
}
