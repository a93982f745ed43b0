//! All channels that are running.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use tokio_util::task::TaskTracker;

pub use super::runner::ChannelHealth;
use super::{runner::ChannelRunner, source::SnapshotSource};
use crate::{
    config::desired::Desired,
    domain::{names::Name, sync::lock},
    mcp::CurrentSnapshot,
    store::Store,
};

pub struct Channels {
    current: CurrentSnapshot,
    store: Store,
    runners: Mutex<BTreeMap<Name, ChannelRunner>>,
    tasks: TaskTracker,
}

impl Channels {
    pub fn new(current: CurrentSnapshot, store: Store) -> Self {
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
        let unwanted = runners.extract_if(.., |skill, _| !desired.channels.contains_key(skill));
        for (_, runner) in unwanted {
            runner.stop();
        }
        for skill in desired.channels.keys() {
            let runner = runners
                .entry(skill.clone())
                .or_insert_with(|| self.start_runner(skill));
            runner.reconcile_feeds();
        }
    }

    /// `None` if the skill's channel has not been started.
    pub fn health(&self, skill: &str) -> Option<ChannelHealth> {
        lock(&self.runners).get(skill).map(ChannelRunner::health)
    }

    /// Stops polling, and waits until the replies that are due have been sent.
    pub async fn stop(&self) {
        for runner in lock(&self.runners).values() {
            runner.stop();
        }
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn start_runner(&self, skill: &Name) -> ChannelRunner {
        let source = SnapshotSource::new(skill.clone(), self.current.clone());
        ChannelRunner::start(
            skill.clone(),
            Arc::new(source),
            self.store.clone(),
            self.tasks.clone(),
        )
    }
}
