//! One daemon: the real loops, wired to the simulated engine and chat service.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;
use tokio::{sync::watch, time::sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    engine::Engine,
    layout::Layout,
    service::{SKILL, Service},
    world::{Outside, World},
};
use crate::{
    channel::{ChannelRunner, Jq},
    config::{desired::Desired, live::LiveConfig},
    daemon::{
        handover,
        reconcile::{Unsynced, declare_to_store},
        rename,
    },
    domain::clock::Clock,
    schedule,
    store::Store,
    turn::{active::ActiveTurns, activity::ActivityFeed, availability::Availability, queue::Queue},
};

/// The first daemon runs alone for this long, so that no late message is older than its chat. The
/// routine is due just after.
const WARM_UP: Duration = Duration::from_secs(15 * 60 - 2);

/// What the next daemon starts with.
pub struct Start {
    pub time: Timestamp,
    pub layout: Layout,
    /// Absent for the first daemon.
    pub store: Option<Store>,
}

pub struct Process {
    pub outside: Outside,
    pub store: Store,
    pub config: watch::Sender<Arc<Desired>>,
    service: Arc<Service>,
    turns: Arc<ActiveTurns>,
    channel: Option<ChannelRunner>,
    channel_tasks: TaskTracker,
}

impl Process {
    pub async fn start(start: Start, world: &Arc<Mutex<World>>, jq: &Arc<Jq>) -> Self {
        let clock = Clock::simulated(start.time);
        let outside = Outside::new(world.clone(), clock);
        outside.narrate("the daemon starts".into());
        let store = match &start.store {
            Some(store) => store.reopened(clock),
            None => Store::in_memory(clock),
        };
        let (sender, config) = LiveConfig::new(start.layout.desired());
        let service = Arc::new(Service {
            outside: outside.clone(),
            config: config.clone(),
            jq: jq.clone(),
        });
        let mut process = Self {
            outside,
            store,
            service,
            config: sender,
            turns: Arc::default(),
            channel: None,
            channel_tasks: TaskTracker::new(),
        };
        process.load(start.layout).await;
        process.spawn_loops(config);
        if start.store.is_none() {
            // This gives the first poll its cursor.
            let long_ago = start.time - WARM_UP;
            process.outside.post("other", Some("ugo"), "old", long_ago);
            sleep(WARM_UP).await;
        }
        process
    }

    fn spawn_loops(&self, config: LiveConfig) {
        let availability = Arc::new(Availability::new(self.outside.clock));
        let engine = Arc::new(Engine {
            outside: self.outside.clone(),
            store: self.store.clone(),
            availability: availability.clone(),
        });
        let queue = Queue {
            store: self.store.clone(),
            config: config.clone(),
            turns: self.turns.clone(),
            activity: ActivityFeed::default(),
            availability,
        };
        let execute = move |assignment| engine.clone().execute(assignment);
        tokio::spawn(queue.run(execute, CancellationToken::new()));
        tokio::spawn(schedule::run(self.store.clone(), config));
    }

    /// Does what the reconciler does, less the sockets, servers and files.
    pub async fn load(&mut self, layout: Layout) {
        let desired = layout.desired();
        self.rename_groups(&desired).await;
        self.outside.world().retry_after = None;
        self.config.send_replace(desired.clone());
        let declared = self
            .store
            .run(move |db| declare_to_store(db, &desired, Unsynced::ALL));
        declared.await.unwrap();
        let channel = self.channel.get_or_insert_with(|| {
            let tasks = self.channel_tasks.clone();
            ChannelRunner::start(
                SKILL.clone(),
                self.service.clone(),
                self.store.clone(),
                tasks,
            )
        });
        channel.reconcile_feeds();
    }

    async fn rename_groups(&mut self, new: &Desired) {
        let running = self.config.borrow().clone();
        let wanted = new.settings.renames.clone();
        let old = running.clone();
        let pending = self.store.run(move |db| rename::pending(db, &old, &wanted));
        let renames = pending.await.unwrap();
        if renames.is_empty() {
            return;
        }
        if let Some(channel) = self.channel.take() {
            channel.stop();
            self.channel_tasks.close();
            self.channel_tasks.wait().await;
        }
        let begun = renames.clone();
        let moved = self.store.run(move |db| db.begin_renames(&begun));
        moved.await.unwrap();
        handover::stop_turns(&self.turns, &running, &renames).await;
    }
}
