//! All channels that are running.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use tokio_util::task::TaskTracker;

use super::Runner;
use crate::{
    config::desired::Desired,
    domain::{names::Name, sync::lock},
    mcp::Current,
    store::Store,
};

pub struct Channels {
    current: Current,
    store: Store,
    runners: Mutex<BTreeMap<Name, Arc<Runner>>>,
    tasks: TaskTracker,
}

pub struct ChannelHealth {
    /// Every feed has been polled, or has failed once.
    pub ready: bool,
    /// One line for each feed that is failing.
    pub errors: Vec<String>,
}

impl Channels {
    pub fn new(current: Current, store: Store) -> Self {
        Self {
            current,
            store,
            runners: Mutex::default(),
            tasks: TaskTracker::new(),
        }
    }

    /// Runs the channels of `desired`, with a feed for each of their chats, and stops all others.
    pub fn reconcile(&self, desired: &Desired) {
        let mut runners = lock(&self.runners);
        for (_, unwanted) in runners.extract_if(.., |name, _| !desired.channels.contains_key(name))
        {
            unwanted.stop();
        }
        for name in desired.channels.keys() {
            let start = || {
                Runner::start(
                    name.clone(),
                    self.current.clone(),
                    self.store.clone(),
                    self.tasks.clone(),
                )
            };
            runners
                .entry(name.clone())
                .or_insert_with(start)
                .follow_config();
        }
    }

    /// `None` if the skill's channel has not been started.
    pub fn health(&self, skill: &str) -> Option<ChannelHealth> {
        let (ready, errors) = lock(&self.runners).get(skill)?.health();
        Some(ChannelHealth { ready, errors })
    }

    /// Stops polling, and waits until the replies that are due have been sent.
    pub async fn stop(&self) {
        for runner in lock(&self.runners).values() {
            runner.stop();
        }
        self.tasks.close();
        self.tasks.wait().await;
    }
}
