//! The scheduler on paused time.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{Action, act, declare, run};
use crate::{
    config::{desired::Desired, live::LiveConfig, testing},
    domain::clock::Clock,
    store::{Store, inbox::Outcome},
};

const HOUR: Duration = Duration::from_secs(3600);

struct Fixture {
    store: Store,
    desired: Arc<Desired>,
}

impl Fixture {
    /// One schedule with these keys, in Rome, declared at `start`.
    async fn new(start: &str, keys: &str) -> Self {
        let store = Store::in_memory(Clock::simulated(start.parse().unwrap()));
        let mut fixture = Self {
            store,
            desired: testing::desired("[groups.main]"),
        };
        fixture.declare(keys).await;
        fixture
    }

    async fn declare(&mut self, keys: &str) {
        self.desired = testing::desired(&format!(
            "assistant.timezone = 'Europe/Rome'
             models.default = {{ api = 'ollama', model = 'm' }}
             [groups.main]
             [schedules.pills]\ngroup = 'main'\nprompt = 'Pills.'\n{keys}"
        ));
        let desired = self.desired.clone();
        self.store
            .run(move |db| declare(db, &desired))
            .await
            .unwrap();
    }

    /// The scheduler runs until the handle is dropped.
    fn start(&self) -> AbortOnDropHandle<impl Sized + use<>> {
        let (_, config) = LiveConfig::new(self.desired.clone());
        AbortOnDropHandle::new(tokio::spawn(run(self.store.clone(), config)))
    }

    async fn act(&self, action: Action) {
        let desired = self.desired.clone();
        self.store
            .run(move |db| act(db, &desired, "pills", action))
            .await
            .unwrap();
    }

    /// Lets time pass, and answers each run within the hour. Returns when each of them was due.
    async fn answer_runs_for(&self, hours: u32) -> Vec<String> {
        let mut due = Vec::new();
        for _ in 0..hours {
            sleep(HOUR).await;
            for row in self.store.run(|db| db.inbox_heads()).await.unwrap() {
                due.push(row.message.time.to_string());
                self.store
                    .run(move |db| db.settle(&row, Outcome::Answered, None))
                    .await
                    .unwrap();
            }
        }
        due
    }
}

#[tokio::test(start_paused = true)]
async fn a_daily_schedule_runs_once_a_day_at_its_local_time_across_a_clock_change() {
    let fixture = Fixture::new("2027-03-26T12:30:00Z", "cron = '0 9 * * *'").await;
    let _scheduler = fixture.start();
    let expected = [
        "2027-03-27T08:00:00Z",
        "2027-03-28T07:00:00Z",
        "2027-03-29T07:00:00Z",
    ];
    assert_eq!(fixture.answer_runs_for(72).await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_run_reaches_the_inbox_at_its_time_and_not_before() {
    let fixture = Fixture::new("2027-01-04T07:00:00Z", "cron = '0 9 * * *'").await;
    let _scheduler = fixture.start();
    sleep(2 * HOUR).await;
    let rows = fixture.store.run(|db| db.inbox_heads()).await.unwrap();
    assert_eq!(rows[0].received.to_string(), "2027-01-04T08:00:00Z");
}

#[tokio::test(start_paused = true)]
async fn a_run_is_skipped_while_the_one_before_has_not_finished() {
    let fixture = Fixture::new("2027-01-04T00:00:00Z", "every = '10m'").await;
    let _scheduler = fixture.start();
    sleep(5 * HOUR).await;
    let runs = fixture.store.run(|db| db.runs("pills", 100)).await.unwrap();
    assert_eq!(runs.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn after_downtime_a_schedule_runs_once_unless_it_does_not_catch_up() {
    for (catch_up, expected) in [(true, &["2027-01-04T08:00:00Z"][..]), (false, &[])] {
        let keys = format!("cron = '0 9 * * *'\ncatch_up = {catch_up}");
        let fixture = Fixture::new("2027-01-04T00:00:00Z", &keys).await;
        sleep(3 * 24 * HOUR).await;
        let _scheduler = fixture.start();
        assert_eq!(fixture.answer_runs_for(3).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn what_falls_in_a_pause_is_not_caught_up() {
    let fixture = Fixture::new("2027-01-04T00:30:00Z", "cron = '0 9 * * *'").await;
    let _scheduler = fixture.start();
    fixture.act(Action::Pause).await;
    assert_eq!(fixture.answer_runs_for(48).await, [""; 0]);
    fixture.act(Action::Resume).await;
    assert_eq!(fixture.answer_runs_for(24).await, ["2027-01-06T08:00:00Z"]);
}

#[tokio::test(start_paused = true)]
async fn a_period_keeps_its_rhythm_when_another_key_changes_and_starts_again_when_it_does() {
    let mut fixture = Fixture::new("2027-01-04T00:00:00Z", "every = '150m'").await;
    let _scheduler = fixture.start();
    sleep(HOUR).await;
    fixture.declare("every = '150m'\ngate = 'true'").await;
    assert_eq!(fixture.answer_runs_for(2).await, ["2027-01-04T02:30:00Z"]);
    fixture.declare("every = '90m'").await;
    assert_eq!(fixture.answer_runs_for(2).await, ["2027-01-04T04:30:00Z"]);
}
