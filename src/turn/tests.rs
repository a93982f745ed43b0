//! The fixture for tests of turns, on paused time. A script stands in for the sandbox.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::value::to_raw_value;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    active::ActiveTurns, activity::ActivityFeed, approvals::Approvals, assignment::Assignment,
    availability::Availability, commands::Commands, commit::Ending, journal::EarlierResult,
    progress::WORKING_NOTICE, queue::Queue, record::MAX_TEXT, reports::ReportLog, reroute::reroute,
};
use crate::{
    config::{desired::Desired, live::LiveConfig, testing},
    domain::{
        clock::Clock,
        event::{Call, Event, JournalMark, Place, TurnOutcome},
        failure::Failure,
        names::ChatId,
        sync::lock,
    },
    policy::retention::Cutoffs,
    store::{
        Store,
        inbox::{Body, Kind, Message},
        turns::TurnFilter,
        usage::MeteredCall,
    },
    wire::{Report, usage::Tokens},
};

mod journal;
mod outages;
mod queue;
mod record;
mod signs;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

/// Its service marks this sender as a bot.
const BOT: &str = "bot";

/// The group `a` has the chats `one` and `two`, and `b` has `three`.
const GROUPS: &str = "groups.a.chats = ['chat:one', 'chat:two']\ngroups.b.chats = ['chat:three']";

fn config(keys: &str) -> Arc<Desired> {
    testing::desired(&format!(
        "assistant.timezone = 'Europe/Rome'
         models.default = {{ api = 'ollama', model = 'm' }}
         skills.chat.command = 'server'
         skills.chat.inbound = {{ tool = 'read', args = '{{room: $chat}}', messages = '.[]' }}
         skills.chat.outbound.tool = 'post'
         skills.chat.outbound.args = '{{room: $chat, text: $text}}'
         {keys}"
    ))
}

struct Fixture {
    store: Store,
    config: watch::Sender<Arc<Desired>>,
    queue: Queue,
    /// For each turn that was run: the milliseconds since the start, its group and its messages.
    runs: Arc<Mutex<Vec<String>>>,
    started: Instant,
    tasks: Vec<AbortOnDropHandle<()>>,
}

impl Fixture {
    /// It is noon in Rome.
    fn new(keys: &str) -> Self {
        let store = Store::in_memory(Clock::simulated("2027-01-04T11:00:00Z".parse().unwrap()));
        let (sender, config) = LiveConfig::new(config(keys));
        let queue = Queue {
            store: store.clone(),
            config,
            turns: Arc::default(),
            availability: Arc::new(Availability::new(store.clock())),
            activity: ActivityFeed::default(),
        };
        Self {
            store,
            config: sender,
            queue,
            runs: Arc::default(),
            started: Instant::now(),
            tasks: vec![],
        }
    }

    /// Starts the queue as a new daemon would. One that was running is killed.
    fn start<F>(&mut self, script: impl Fn(Assignment) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Ending> + Send + 'static,
    {
        self.queue.turns = Arc::new(ActiveTurns::default());
        let runs = self.runs.clone();
        let started = self.started;
        let execute = move |assignment: Assignment| {
            let millis = started.elapsed().as_millis();
            lock(&runs).push(format!(
                "{millis} {}: {}",
                assignment.group.name,
                texts(&assignment)
            ));
            script(assignment)
        };
        let commands = Commands {
            store: self.store.clone(),
            config: self.queue.config.clone(),
            turns: self.queue.turns.clone(),
            availability: self.queue.availability.clone(),
            approvals: Arc::new(Approvals::new(ActivityFeed::default())),
        };
        let queue = self.queue.clone().run(execute, CancellationToken::new());
        self.tasks = [tokio::spawn(queue), tokio::spawn(commands.run())]
            .map(AbortOnDropHandle::new)
            .into();
    }

    async fn say(&self, room: &str, text: &str) {
        self.say_as("pia", room, text).await;
    }

    async fn say_as(&self, sender: &str, room: &str, text: &str) {
        let chat = ChatId::new("chat", room);
        let message = Message {
            group: self.config.borrow().group_of(&chat).unwrap().name.clone(),
            chat,
            task: None,
            sender: sender.into(),
            time: self.store.clock().now(),
            body: Body {
                text: text.into(),
                is_from_bot: sender == BOT,
                ..Body::default()
            },
        };
        let kind = if text.starts_with('/') {
            Kind::Command
        } else {
            Kind::Turn
        };
        self.store
            .run(move |db| db.receive(kind, &message))
            .await
            .unwrap();
    }

    async fn reload(&self, keys: &str) {
        let desired = config(keys);
        self.config.send_replace(desired.clone());
        self.store
            .run(move |db| reroute(db, &desired))
            .await
            .unwrap();
    }

    fn runs(&self) -> Vec<String> {
        lock(&self.runs).clone()
    }

    /// What has been queued for a chat since the last call, less the notices that a turn is working.
    async fn sent(&self, room: &str) -> Vec<String> {
        let mut sent = self.all_sent(room).await;
        sent.retain(|text| text != WORKING_NOTICE);
        sent
    }

    async fn all_sent(&self, room: &str) -> Vec<String> {
        let chat = ChatId::new("chat", room);
        self.store
            .run(move |db| db.take_pieces(&chat))
            .await
            .unwrap()
    }

    /// Oldest first.
    async fn outcomes(&self) -> Vec<TurnOutcome> {
        let turns = self
            .store
            .run(|db| db.turns(&TurnFilter::default()))
            .await
            .unwrap();
        turns.iter().rev().map(|turn| turn.outcome).collect()
    }

    async fn events_of_last_turn(&self) -> Vec<Event> {
        let events = self.store.run(|db| {
            let turn = db.turns(&TurnFilter::default())?.remove(0);
            db.events(db.turns_by_prefix(&turn.id)?[0].0)
        });
        events
            .await
            .unwrap()
            .into_iter()
            .map(|timed| timed.event)
            .collect()
    }
}

fn texts(assignment: &Assignment) -> String {
    let texts: Vec<_> = assignment
        .batch
        .rows
        .iter()
        .map(|row| row.message.body.text.as_str())
        .collect();
    texts.join(" | ")
}

fn answer(reply: String) -> Ending {
    Ending::Answered {
        reply,
        notices: vec![],
        conversation: to_raw_value("talk").unwrap(),
    }
}

/// Answers after a second.
async fn echo(assignment: Assignment) -> Ending {
    sleep(Duration::from_secs(1)).await;
    answer(format!("re: {}", texts(&assignment)))
}

fn outage() -> Ending {
    Ending::Failed(Failure::Temporary("overloaded".into()))
}
