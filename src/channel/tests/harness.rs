//! One channel, `chat`, whose declared chats are `a` and `b` unless a test says otherwise.

use std::{
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::BoxFuture;
use jiff::Timestamp;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::server::FakeServer;
use crate::{
    channel::{
        mapping::{client::ChannelClient, jq::Jq},
        runner::{ChannelHealth, ChannelRunner},
        source::ClientSource,
    },
    config::{desired::Desired, testing},
    domain::{
        audit::AuditKind,
        clock::Clock,
        message::Outgoing,
        names::{ChatId, Name},
        sync::lock,
    },
    policy::erasure::Erasure,
    store::{Store, audit::AuditFilter, erase::Rows, outbox::PieceStatus},
};

/// The epoch second at which each test starts.
pub const START: i64 = 1_800_000_000;

pub const OUTBOUND: &str = "outbound = { tool = 'send', args = '{chat: $chat, text: $text}' }";

/// The time `seconds` after the start of the test.
pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(START + seconds).unwrap()
}

struct FakeSource {
    skill: Name,
    desired: Mutex<Arc<Desired>>,
    server: Arc<FakeServer>,
    jq: Arc<Jq>,
}

impl ClientSource for FakeSource {
    fn client(&self) -> Option<ChannelClient> {
        let desired = self.desired();
        Some(ChannelClient {
            skill: self.skill.clone(),
            channel: desired.channels.get(&self.skill)?.clone(),
            settings: desired.settings.clone(),
            server: self.server.clone(),
            jq: self.jq.clone(),
        })
    }

    fn desired(&self) -> Arc<Desired> {
        lock(&self.desired).clone()
    }

    fn server_replaced<'a>(&'a self, _: &'a ChannelClient) -> BoxFuture<'a, ()> {
        Box::pin(pending())
    }
}

/// The loops first run when the test first waits, so it can prepare the server until then.
pub struct Harness {
    pub server: Arc<FakeServer>,
    mapping: String,
    source: Arc<FakeSource>,
    store: Store,
    runner: ChannelRunner,
    tasks: TaskTracker,
    started: Instant,
}

impl Harness {
    /// `mapping` is TOML for the skill's table.
    pub async fn start(mapping: &str) -> Self {
        Self::start_with_chats(mapping, &["a", "b"]).await
    }

    pub async fn start_with_chats(mapping: &str, chats: &[&str]) -> Self {
        let clock = Clock::simulated(at(0));
        let store = Store::in_memory(clock);
        let server = Arc::new(FakeServer::new(clock));
        let source = Arc::new(FakeSource {
            skill: "chat".parse().unwrap(),
            desired: Mutex::new(config(mapping, chats)),
            server: server.clone(),
            jq: Arc::new(Jq::in_process()),
        });
        let tasks = TaskTracker::new();
        let harness = Self {
            server,
            mapping: mapping.into(),
            runner: start_runner(&source, &store, &tasks),
            source,
            store,
            tasks,
            started: Instant::now(),
        };
        harness.apply_config().await;
        harness
    }

    /// Reloads with these as the declared chats.
    pub async fn declare(&self, chats: &[&str]) {
        *lock(&self.source.desired) = config(&self.mapping, chats);
        self.apply_config().await;
    }

    /// Stops the loops, and waits until they have ended.
    pub async fn stop(&self) {
        self.runner.stop();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Starts new loops on the same store.
    pub async fn start_again(&mut self) {
        self.runner = start_runner(&self.source, &self.store, &self.tasks);
        self.apply_config().await;
    }

    /// Lets the loops run until `seconds` after the start of the test.
    pub async fn run_until(&self, seconds: f64) {
        tokio::time::sleep_until(self.started + Duration::from_secs_f64(seconds)).await;
    }

    pub fn health(&self) -> ChannelHealth {
        self.runner.health()
    }

    /// The texts in the inbox, oldest first.
    pub async fn inbox(&self) -> Vec<String> {
        self.store.run(|db| db.received_texts()).await.unwrap()
    }

    /// Puts a text into the outbox, and returns the id of its piece.
    pub async fn post(&self, chat: &str, text: &str) -> i64 {
        let message = Outgoing::new(&ChatId::new("chat", chat), vec![text.into()]);
        let id = self.store.run(move |db| db.post(&message)).await;
        id.unwrap().unwrap()
    }

    /// Posts a text that is to start with "Late: " if it is held up.
    pub async fn post_timed(&self, chat: &str, text: &str) {
        let chat = ChatId::new("chat", chat);
        let message = self
            .source
            .desired()
            .compose_timed(&chat, text, None, "Late: ");
        self.store.run(move |db| db.post(&message)).await.unwrap();
    }

    pub async fn piece_status(&self, piece: i64) -> PieceStatus {
        self.store
            .run(move |db| db.piece_status(piece))
            .await
            .unwrap()
    }

    /// Changes rows, and returns how many.
    pub async fn execute(&self, sql: &str) -> usize {
        let sql = sql.to_owned();
        let changed = self.store.run(move |db| db.execute_for_test(&sql));
        changed.await.unwrap()
    }

    pub async fn forget(&self, text: &str) -> usize {
        self.erase(Erasure::matching(text).unwrap()).await
    }

    /// Erases rows as `forget` does, and returns how many there were.
    pub async fn erase(&self, erasure: Erasure) -> usize {
        let erased = self.store.run(move |db| {
            let rows = db.rows_to_erase("family", &erasure)?;
            db.erase("family", &rows, &[])?;
            Ok(rows.iter().map(Rows::count).sum())
        });
        erased.await.unwrap()
    }

    /// How many messages wait for a turn.
    pub async fn turns(&self) -> u32 {
        let depths = self.store.run(|db| db.inbox_depths());
        depths.await.unwrap().values().sum()
    }

    /// The details of the errors in the audit trail.
    pub async fn audited_errors(&self) -> Vec<String> {
        self.audited(AuditKind::Error).await
    }

    pub async fn audited(&self, kind: AuditKind) -> Vec<String> {
        self.store.flush_audit().await;
        let filter = AuditFilter {
            kind: Some(kind),
            ..AuditFilter::default()
        };
        let entries = self.store.run(move |db| db.audit_trail(&filter)).await;
        let entries = entries.unwrap().into_iter();
        entries.map(|entry| entry.detail).collect()
    }

    async fn apply_config(&self) {
        let desired = self.source.desired();
        let declared = self
            .store
            .run(move |db| db.declare_chats(&desired.channels["chat"].chats.keys().collect()));
        declared.await.unwrap();
        self.runner.reconcile_feeds();
    }
}

fn start_runner(source: &Arc<FakeSource>, store: &Store, tasks: &TaskTracker) -> ChannelRunner {
    let skill = source.skill.clone();
    ChannelRunner::start(skill, source.clone(), store.clone(), tasks.clone())
}

fn config(mapping: &str, chats: &[&str]) -> Arc<Desired> {
    let chats: Vec<_> = chats.iter().map(|id| format!("chat:{id}")).collect();
    testing::desired(&format!(
        "[models.default]
        api = 'anthropic'
        model = 'unused'
        key = {{ env = 'UNUSED' }}

        [groups.family]
        model = 'default'
        chats = {chats:?}
        trigger = false

        [skills.chat]
        command = 'unused'
        {mapping}"
    ))
}
