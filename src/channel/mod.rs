//! Skills that carry chats: their messages into the inbox, and the outbox out to them.

mod admit;
mod enrich;
mod feed;
mod intake;
mod item;
mod line;
mod mapper;
mod outbound;
mod poll;
pub mod registry;
mod sample;
mod sift;
pub mod worker;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{feed::Feed, mapper::Mapper};
pub use self::{
    item::Item,
    line::{Line, Page},
    sample::Sample,
};
use crate::{
    domain::{
        names::{ChatId, Name},
        sync::lock,
    },
    mcp::Current,
    store::Store,
};

/// One channel at work. It reads the current snapshot at each step, so a reload restarts nothing.
pub struct Runner {
    skill: Name,
    current: Current,
    store: Store,
    mapper: Arc<Mapper>,
    feeds: Mutex<HashMap<String, Arc<Feed>>>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Runner {
    pub fn start(skill: Name, current: Current, store: Store, tasks: TaskTracker) -> Arc<Self> {
        let (mapper, feeds, stop) = Default::default();
        let runner = Arc::new(Self {
            skill,
            current,
            store,
            mapper,
            feeds,
            tasks,
            stop,
        });
        runner.tasks.spawn(runner.clone().send_all());
        runner
    }

    /// Gives each chat that needs one a feed, and stops the others.
    pub fn follow_config(self: &Arc<Self>) {
        let channel = self
            .line()
            .map(|line| line.channel)
            .filter(|channel| channel.inbound.is_some());
        let polled = self.line().is_some_and(|line| line.polls_on_demand());
        let wanted: HashMap<String, Option<ChatId>> = match channel {
            Some(channel) if channel.polls_each_chat => channel
                .chats
                .keys()
                .map(|chat| (chat.to_string(), Some(chat.clone())))
                .collect(),
            Some(_) => [(self.skill.to_string(), None)].into(),
            None => HashMap::new(),
        };
        let mut feeds = lock(&self.feeds);
        for (_, unwanted) in feeds.extract_if(|key, _| !wanted.contains_key(key)) {
            unwanted.stop.cancel();
        }
        for (key, chat) in wanted {
            let feed = feeds.entry(key.clone()).or_insert_with(|| {
                let (health, poke, last_activity) = Default::default();
                let feed = Arc::new(Feed {
                    key,
                    chat,
                    health,
                    poke,
                    last_activity,
                    stop: self.stop.child_token(),
                });
                self.tasks.spawn(feed.clone().run(self.clone()));
                feed
            });
            // A poll for all chats may have a new one, whose history it must get past at once.
            let hurry = feed.chat.is_none() && polled;
            feed.health.send_modify(|health| {
                health.edition += 1;
                health.ready &= !hurry || health.holding;
            });
            if hurry && feed.health.borrow().polled > 0 {
                feed.poke.notify_one();
            }
        }
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Whether every feed is ready, and what is wrong with any.
    pub fn health(&self) -> (bool, Vec<String>) {
        let feeds = lock(&self.feeds);
        let error = |feed: &Arc<Feed>| {
            Some(format!(
                "{}: {}",
                feed.key,
                feed.health.borrow().error.as_ref()?
            ))
        };
        let mut errors: Vec<_> = feeds.values().filter_map(error).collect();
        errors.sort();
        (
            feeds.values().all(|feed| feed.health.borrow().ready),
            errors,
        )
    }

    fn line(&self) -> Option<Line> {
        Line::of(&self.current.borrow(), &self.skill, &self.mapper)
    }

    fn feed_of(&self, chat: &ChatId) -> Option<Arc<Feed>> {
        let feeds = lock(&self.feeds);
        feeds
            .get(&**chat)
            .or_else(|| feeds.get(&*self.skill))
            .cloned()
    }
}
