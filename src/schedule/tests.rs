//! The scheduler on paused time.

use std::{convert::Infallible, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::{sync::watch, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Action, act, declare, follow_chats, run, scheduler, task};
use crate::{
    config::{desired::Desired, live::LiveConfig, testing},
    domain::{clock::Clock, names::ChatId},
    store::{
        Store,
        inbox::Outcome,
        tasks::{Plan, Task},
    },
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

const CHATS: &str = "
    models.default = { api = 'ollama', model = 'm' }
    skills.chat = { command = 'chat', inbound = { tool = 'read', messages = '.[]' } }
";
const TOGETHER: &str = "groups.main.chats = ['chat:private', 'chat:family']";
const FAMILY: &str = "groups.main.chats = ['chat:family']";
const TODAY: &str = "2027-01-04T00:00:00Z";

/// A reminder that Pia asked for in her own chat, and that is due in an hour.
fn reminder() -> Task {
    let start: Timestamp = TODAY.parse().unwrap();
    Task {
        name: "task.1".into(),
        group: "main".parse().unwrap(),
        declared: false,
        plan: Plan {
            when: format!("at {}", start + HOUR),
            timezone: Some("UTC".into()),
            prompt: "Pills.".into(),
            is_reminder: false,
            isolated: false,
            chat: "chat:private".parse().ok(),
            catch_up: true,
            gate: None,
            reply: None,
            asked_by: Some(vec!["chat:pia".parse().unwrap()]),
        },
        start,
        next: Some(start + HOUR),
        paused: false,
    }
}

/// A scheduler with one task, whose config can change.
struct Household {
    store: Store,
    config: watch::Sender<Arc<Desired>>,
    _scheduler: AbortOnDropHandle<anyhow::Result<Infallible>>,
}

impl Household {
    async fn new(task: Task) -> Self {
        let store = Store::in_memory(Clock::simulated(TODAY.parse().unwrap()));
        store.run(move |db| db.save_task(&task)).await.unwrap();
        let (config, live) = LiveConfig::new(testing::desired(CHATS));
        let household = Self {
            _scheduler: AbortOnDropHandle::new(tokio::spawn(run(store.clone(), live))),
            store,
            config,
        };
        household.reload(TOGETHER).await;
        household
    }

    async fn reload(&self, groups: &str) {
        let desired = testing::desired(&format!("{CHATS}{groups}"));
        self.config.send_replace(desired.clone());
        let followed = self.store.run(move |db| follow_chats(db, &desired));
        followed.await.unwrap();
    }

    /// The group and the chat of each run that waits two hours from now.
    async fn runs(&self) -> Vec<String> {
        sleep(2 * HOUR).await;
        let runs = self.store.run(|db| db.waiting_runs()).await.unwrap();
        let places = runs.iter().map(|run| format!("{} {}", run.group, run.chat));
        places.collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_follows_its_chat_only_where_whoever_asked_could_ask_again() {
    for (keys, follows) in [
        ("", true),
        (", senders = ['chat:pia']", true),
        (", senders = ['chat:owner']", false),
        (", senders = ['chat:pia'], admin = true", false),
    ] {
        let household = Household::new(reminder()).await;
        let own = format!("groups.own = {{ chats = ['chat:private']{keys} }}");
        household.reload(&format!("{FAMILY}\n{own}")).await;
        let expected = Vec::from_iter(follows.then_some("own chat:private"));
        assert_eq!(household.runs().await, expected, "{keys}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_was_stored_with_no_chat_or_sender_follows_the_chat_that_it_had() {
    let mut task = reminder();
    task.plan.chat = None;
    task.plan.asked_by = None;
    let household = Household::new(task).await;
    let apart = format!("{FAMILY}\ngroups.own.chats = ['chat:private']");
    household.reload(&apart).await;
    assert_eq!(household.runs().await, ["own chat:private"]);
}

#[tokio::test(start_paused = true)]
async fn a_task_waits_while_no_group_has_its_chat_and_its_run_then_follows_the_chat() {
    let household = Household::new(reminder()).await;
    household.reload(FAMILY).await;
    assert_eq!(household.runs().await, [""; 0]);
    household.reload(TOGETHER).await;
    assert_eq!(household.runs().await, ["main chat:private"]);
    household
        .reload("groups.own.chats = ['chat:private']")
        .await;
    assert_eq!(household.runs().await, ["own chat:private"]);
}

#[tokio::test(start_paused = true)]
async fn a_time_that_has_passed_when_it_is_first_read_does_not_run_and_the_owner_hears_once() {
    let store = Store::in_memory(Clock::simulated(TODAY.parse().unwrap()));
    let desired = testing::desired(&format!(
        "{CHATS}
         groups.main = {{ chats = ['chat:private'], admin = true, senders = ['chat:pia'] }}
         schedules.missed = {{ group = 'main', text = 'Tea.', at = '2027-01-03T23:59:00Z' }}
         schedules.timely = {{ group = 'main', text = 'Pills.', at = '2027-01-04T01:00:00Z' }}"
    ));
    let alerts_on_declaring = async || {
        let desired = desired.clone();
        let alerts = store.run(move |db| {
            declare(db, &desired)?;
            db.take_pieces(&ChatId::new("chat", "private"))
        });
        alerts.await.unwrap()
    };
    let alert = "I have not run the schedule `missed`, because its time had passed when I first \
                 read it. `nonnaclaw tasks run missed` runs it now.";
    assert_eq!(alerts_on_declaring().await, [alert]);
    sleep(2 * HOUR).await;
    assert_eq!(alerts_on_declaring().await, [""; 0]);

    let due = store.run(|db| db.due_tasks()).await.unwrap();
    let names: Vec<_> = due.iter().map(|task| task.name.as_str()).collect();
    assert_eq!(names, ["timely"]);
}

/// One database under a clock that can be set.
struct Machine(tempfile::TempDir);

impl Machine {
    /// With the reminder of [`reminder`], but at these times.
    async fn new(when: &str) -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        let mut task = reminder();
        task.plan.when = when.into();
        task.next = task::next_run(&task, task.start);
        let store = machine.store_at(TODAY);
        store.run(move |db| db.save_task(&task)).await.unwrap();
        machine
    }

    fn store_at(&self, time: &str) -> Store {
        let clock = Clock::simulated(time.parse().unwrap());
        Store::open(&self.0.path().join("db"), clock).unwrap()
    }

    /// Has a scheduler that started `TODAY` wake at each of these times. Returns how many runs it
    /// made each time.
    async fn runs_at<const N: usize>(&self, times: [&str; N]) -> Vec<usize> {
        let desired = testing::desired(&format!("{CHATS}{TOGETHER}"));
        let started = TODAY.parse().unwrap();
        let mut last_round = started;
        let mut counts = Vec::new();
        for time in times {
            let desired = desired.clone();
            let answered = self.store_at(time).run(move |db| {
                scheduler::run_round(db, &desired, started, last_round)?;
                let rows = db.inbox_heads()?;
                for row in &rows {
                    db.settle(row, Outcome::Answered, None)?;
                }
                Ok(rows.len())
            });
            counts.push(answered.await.unwrap());
            last_round = time.parse().unwrap();
        }
        counts
    }
}

#[tokio::test]
async fn after_the_clock_was_a_year_ahead_each_task_runs_at_its_right_time() {
    for when in ["cron 0 * * * *", "every 1h", "at 2027-01-04T01:00:00Z"] {
        let times = [
            "2028-01-04T00:00:00Z",
            "2027-01-04T00:00:04Z",
            "2027-01-04T01:00:01Z",
        ];
        let counts = Machine::new(when).await.runs_at(times).await;
        assert_eq!(counts, [1, 0, 1], "{when}");
    }
}

#[tokio::test]
async fn a_clock_that_is_set_back_and_then_put_right_repeats_no_run() {
    for when in ["cron 0 * * * *", "every 1h", "at 2027-01-04T01:00:00Z"] {
        for wrong in ["2020-01-01T00:10:00Z", "2027-01-04T00:59:00Z"] {
            let times = ["2027-01-04T01:00:01Z", wrong, "2027-01-04T01:00:30Z"];
            let counts = Machine::new(when).await.runs_at(times).await;
            assert_eq!(counts, [1, 0, 0], "{when} {wrong}");
        }
    }
}

#[tokio::test]
async fn a_schedule_keeps_running_while_the_clock_is_far_behind() {
    for when in ["cron 0 * * * *", "every 1h"] {
        let times = ["2020-01-01T00:00:01Z", "2020-01-01T01:00:09Z"];
        assert_eq!(Machine::new(when).await.runs_at(times).await, [0, 1]);
    }
}
