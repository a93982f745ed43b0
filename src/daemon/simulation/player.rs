//! Plays a history. Each daemon has a runtime of its own, and a crash drops it with all its tasks.

use std::{
    slice,
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;
use tokio::{
    runtime,
    time::{sleep, timeout},
};

use super::{
    engine::routine_label,
    history::{Action, Moment, Step},
    layout::{Layout, ROUTINE, ROUTINE_ROOM},
    process::{Process, Start},
    service::SKILL,
    world::{ChatOutage, ModelOutage, Origin, Request, World},
};
use crate::{
    channel::Jq,
    config::desired::Schedule,
    domain::{names::ChatId, time::TimeExt},
    policy::calendar::When,
    schedule::{self, task},
    store::{Topic, usage::MeteredCall},
    wire::usage::Tokens,
};

/// It is late, so that a spent budget is soon renewed.
const START: &str = "2027-01-04T23:00:00Z";

/// A crash waits no longer than this for its moment.
const MAX_WAIT_FOR_MOMENT: Duration = Duration::from_secs(2);

/// All work must be done this long after the last fault has ended.
const RECOVERY_TIME: Duration = Duration::from_mins(10);

pub fn play(steps: &[Step], world: &Arc<Mutex<World>>, jq: &Arc<Jq>) {
    let mut steps = steps.iter();
    let mut next = Some(Start {
        time: START.parse().unwrap(),
        layout: Layout::default(),
        store: None,
    });
    while let Some(start) = next {
        let mut builder = runtime::Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build().unwrap();
        next = runtime.block_on(async {
            let mut process = Process::start(start, world, jq).await;
            process.follow(&mut steps).await
        });
    }
}

impl Process {
    /// Takes steps until one is a crash, or none is left.
    async fn follow(&mut self, steps: &mut slice::Iter<'_, Step>) -> Option<Start> {
        for Step { pause, action } in steps {
            sleep(*pause).await;
            self.outside.narrate(format!("{action:?}"));
            if let Some(start) = self.take(action).await {
                return Some(start);
            }
        }
        self.finish().await;
        None
    }

    async fn take(&mut self, action: &Action) -> Option<Start> {
        let now = self.outside.clock.now();
        match *action {
            Action::Say { room, kind, skew } => {
                let is_skewed = !skew.is_zero();
                let label = self.expect(room, Origin::Message { kind, is_skewed });
                // Each has its own sender, so that no exchange seems endless.
                self.outside.post(room, Some(&label), &label, now + skew);
            }
            Action::Remind { room, after } => self.remind(room, self.calm_after(after)).await,
            Action::ModelOutage {
                cause,
                length,
                has_retry_after,
            } => {
                let outage = ModelOutage {
                    cause,
                    until: self.calm_after(length),
                    has_retry_after,
                    model: self.config.borrow().groups["work"].model.clone().unwrap(),
                };
                self.outside.world().model_outage = Some(outage);
            }
            Action::ChatOutage { fault, length } => {
                let until = self.calm_after(length);
                self.outside.world().chat_outage = Some(ChatOutage { fault, until });
            }
            Action::LoseAnswer => self.outside.world().loses_next_answer = true,
            Action::SpendBudget { room } => self.spend_budget(room).await,
            Action::Reload(layout) => self.load(layout).await,
            Action::Crash {
                moment,
                downtime,
                layout,
            } => {
                let _ = timeout(MAX_WAIT_FOR_MOMENT, self.wait_for(moment)).await;
                self.outside.narrate("the daemon is killed".into());
                return Some(Start {
                    time: self.calm_after(downtime),
                    layout,
                    store: Some(self.store.clone()),
                });
            }
        }
        None
    }

    /// Notes that an answer is owed, and returns the request's label.
    fn expect(&self, room: &str, origin: Origin) -> String {
        let mut world = self.outside.world();
        let label = format!("request-{}", world.requests.len());
        world.requests.push(Request {
            label: label.clone(),
            room: room.into(),
            origin,
        });
        label
    }

    /// Notes that the history lasts at least `length` from now, and returns that time.
    fn calm_after(&self, length: Duration) -> Timestamp {
        let time = self.outside.clock.now().plus(length);
        let mut world = self.outside.world();
        world.calm_from = world.calm_from.max(time);
        time
    }

    async fn remind(&self, room: &str, due: Timestamp) {
        let desired = self.config.borrow().clone();
        let chat = ChatId::new(&SKILL, room);
        let label = self.expect(room, Origin::Schedule { due });
        let schedule = Schedule {
            group: desired.group_of(&chat).unwrap().name.clone(),
            when: When::At(due),
            prompt: label.clone(),
            chat: Some(chat),
            ..Schedule::clone(&desired.schedules[ROUTINE])
        };
        let name = format!("task.{label}");
        let task = task::new(&name, &schedule, self.outside.clock.now());
        self.store.run(move |db| db.save_task(&task)).await.unwrap();
    }

    async fn spend_budget(&self, room: &str) {
        let desired = self.config.borrow().clone();
        let chat = ChatId::new(&SKILL, room);
        let spent = self.store.run(move |db| {
            let zone = &desired.settings.zone;
            let group = desired.group_of(&chat).unwrap();
            let call = MeteredCall {
                group: &group.name,
                model: "m",
                turn: None,
                tokens: Tokens {
                    input: group.daily_tokens,
                    ..Tokens::default()
                },
                cost: None,
            };
            db.add_usage(zone, &call)?;
            let midnight = db.today(zone).tomorrow()?.to_zoned_datetime(zone.clone())?;
            Ok(midnight.timestamp().elapsed_since(db.now()))
        });
        self.calm_after(spent.await.unwrap());
    }

    async fn wait_for(&self, moment: Moment) {
        let topic = match moment {
            Moment::Now => return,
            Moment::AfterOutsideChange => return self.outside.changed.notified().await,
            Moment::AfterInboxWrite => Topic::Inbox,
            Moment::AfterOutboxWrite => Topic::Outbox,
        };
        self.store.watch(topic).changed().await.unwrap();
    }

    /// Ends the routine, gives the daemon time to recover, and notes which runs it had claimed.
    async fn finish(&self) {
        let desired = self.config.borrow().clone();
        let pause = schedule::Action::Pause;
        let paused = self
            .store
            .run(move |db| schedule::act(db, &desired, ROUTINE, pause));
        paused.await.unwrap();
        self.calm_after(Duration::ZERO);
        let end = self.outside.world().calm_from.plus(RECOVERY_TIME);
        self.outside.clock.sleep_until(Some(end)).await;

        let runs = self.store.run(|db| db.runs(ROUTINE, u32::MAX)).await;
        let unsent = self.store.run(|db| db.outbox_depth(None)).await.unwrap();
        let waiting = self.store.run(|db| db.inbox_heads()).await.unwrap().len();
        let mut world = self.outside.world();
        for run in runs.unwrap() {
            world.requests.push(Request {
                label: routine_label(run.due),
                room: ROUTINE_ROOM.into(),
                origin: Origin::Schedule { due: run.due },
            });
        }
        if unsent > 0 || waiting > 0 {
            let violation = format!("{waiting} chats still wait, and {unsent} texts are unsent");
            world.violations.push(violation);
        }
    }
}
