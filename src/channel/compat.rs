//! The interface through which the daemon runs one channel. New code uses `registry::Channels`.

use std::sync::Arc;

use tokio_util::task::TaskTracker;

use super::{runner::ChannelRunner, source::SnapshotSource};
use crate::{domain::names::Name, mcp::Current, store::Store};

pub struct Runner(ChannelRunner);

impl Runner {
    pub fn start(skill: Name, current: Current, store: Store, tasks: TaskTracker) -> Arc<Self> {
        let source = Arc::new(SnapshotSource::new(skill.clone(), current));
        Arc::new(Self(ChannelRunner::start(skill, source, store, tasks)))
    }

    pub fn follow_config(&self) {
        self.0.reconcile_feeds();
    }

    pub fn stop(&self) {
        self.0.stop();
    }

    pub fn health(&self) -> (bool, Vec<String>) {
        let health = self.0.health();
        (health.ready, health.errors)
    }
}
