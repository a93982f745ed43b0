//! When the world is at fault, work waits.

use super::*;
use crate::{
    store::tasks::Task,
    turn::waiting,
    wire::{cause::Cause, fault::Fault},
};

const SECOND: Duration = Duration::from_secs(1);

/// Starts a queue whose model fails with `fault` for `duration`, as the proxy would see that.
fn start_with_outage(fixture: &mut Fixture, fault: Fault, duration: Duration) {
    let availability = fixture.queue.availability.clone();
    let back_at = Instant::now() + duration;
    fixture.start(move |assignment| {
        let model = assignment.group.model.as_ref().unwrap();
        let ending = if Instant::now() < back_at {
            availability.note_fault(model, &fault);
            Ending::Failed(Failure::ModelUnavailable(fault.to_string()))
        } else {
            availability.note_answer(model);
            answer(format!("re: {}", texts(&assignment)))
        };
        std::future::ready(ending)
    });
}

async fn receive(fixture: &Fixture, kind: Kind, task: Option<&str>, text: &str) {
    let message = Message {
        group: "a".parse().unwrap(),
        chat: ChatId::new("chat", "one"),
        task: task.map(String::from),
        sender: "ugo".into(),
        time: fixture.store.clock().now(),
        body: Body {
            text: text.into(),
            ..Body::default()
        },
    };
    let received = fixture.store.run(move |db| db.receive(kind, &message));
    received.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn messages_wait_out_a_day_with_one_try_a_minute_and_one_notice_each() {
    for cause in [Cause::Busy, Cause::BadKey, Cause::NoCredit] {
        let mut fixture = Fixture::new(GROUPS);
        start_with_outage(
            &mut fixture,
            Fault::new(cause, "the provider's words"),
            24 * HOUR,
        );
        for room in ["one", "two", "three"] {
            fixture.say(room, "pills").await;
        }
        sleep(HOUR).await;
        assert!(
            (60..75).contains(&fixture.runs().len()),
            "{:?}",
            fixture.runs()
        );
        fixture.say("one", "more").await;
        sleep(23 * HOUR + MINUTE + SECOND).await;
        assert_eq!(
            fixture.sent("one").await,
            [waiting::NO_MODEL_NOTICE, "re: pills | more"]
        );
        for room in ["two", "three"] {
            assert_eq!(
                fixture.sent(room).await,
                [waiting::NO_MODEL_NOTICE, "re: pills"]
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_is_worth_no_notice() {
    let mut fixture = Fixture::new(GROUPS);
    start_with_outage(&mut fixture, Fault::new(Cause::BadKey, ""), 3 * SECOND);
    fixture.say("one", "pills").await;
    sleep(MINUTE).await;
    assert_eq!(fixture.sent("one").await, ["re: pills"]);
}

fn retry_after(seconds: u32) -> Fault {
    Fault {
        retry_after: seconds * SECOND,
        ..Fault::new(Cause::Busy, "")
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_holds_for_every_group_and_the_chats_hear_at_once() {
    let mut fixture = Fixture::new(GROUPS);
    start_with_outage(&mut fixture, retry_after(1200), SECOND);
    fixture.say("one", "1").await;
    sleep(SECOND).await;
    fixture.say("three", "2").await;
    sleep(SECOND).await;
    assert_eq!(fixture.sent("three").await, [waiting::NO_MODEL_NOTICE]);
    sleep(HOUR).await;
    assert_eq!(fixture.runs(), ["0 a: 1", "1200000 a: 1", "1200000 b: 2"]);
}

#[tokio::test(start_paused = true)]
async fn any_change_of_the_config_ends_the_pause() {
    let mut fixture = Fixture::new(GROUPS);
    start_with_outage(&mut fixture, retry_after(1200), SECOND);
    fixture.say("one", "1").await;
    sleep(MINUTE).await;
    fixture
        .reload(&format!("{GROUPS}\ngroups.a.max_steps = 9"))
        .await;
    sleep(SECOND).await;
    assert_eq!(fixture.runs(), ["0 a: 1", "60000 a: 1"]);
}

#[tokio::test(start_paused = true)]
async fn whoever_waits_long_for_a_slot_is_told_once() {
    let mut fixture = Fixture::new(&format!("{GROUPS}\nsandbox.max_running = 1"));
    fixture.start(async |assignment| {
        sleep(5 * MINUTE).await;
        answer(texts(&assignment))
    });
    fixture.say("one", "1").await;
    fixture.say("three", "2").await;
    sleep(31 * SECOND).await;
    assert!(fixture.sent("three").await[0].contains("busy with other chats"));
    sleep(HOUR).await;
    assert_eq!(fixture.sent("three").await, ["2"]);
}

#[tokio::test(start_paused = true)]
async fn context_that_the_provider_refuses_is_left_out_once_and_for_all() {
    let mut fixture = Fixture::new(GROUPS);
    fixture.start(async |assignment| match assignment.batch.context[..] {
        [] => answer(texts(&assignment)),
        _ => Ending::Failed(Failure::Permanent("filtered".into())),
    });
    receive(&fixture, Kind::Context, None, "poison").await;
    for text in ["1", "2"] {
        fixture.say("one", text).await;
        sleep(SECOND).await;
    }
    assert_eq!(fixture.sent("one").await, ["1", "2"]);
    assert_eq!(fixture.runs().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_reminder_that_had_to_wait_says_that_it_is_late_and_tells_nobody_meanwhile() {
    let schedule = "schedules.pills = { group = 'a', every = '100d', prompt = 'pills' }";
    let mut fixture = Fixture::new(&format!("{GROUPS}\n{schedule}"));
    let task = Task {
        name: "pills".into(),
        group: "a".parse().unwrap(),
        declared: true,
        plan: serde_json::from_str(
            r#"{"when":"every 100d","prompt":"pills","isolated":false,"catch_up":true}"#,
        )
        .unwrap(),
        start: fixture.store.clock().now(),
        next: None,
        paused: false,
    };
    fixture
        .store
        .run(move |db| db.save_task(&task))
        .await
        .unwrap();
    start_with_outage(&mut fixture, Fault::new(Cause::Busy, ""), 45 * SECOND);
    receive(&fixture, Kind::Turn, Some("pills"), "pills").await;
    sleep(HOUR).await;
    let late = "(Late: this was due on Mon 2027-01-04 12:00.)\nre: pills";
    assert_eq!(fixture.sent("one").await, [late]);

    receive(&fixture, Kind::Turn, Some("pills"), "pills").await;
    sleep(10 * SECOND).await;
    assert_eq!(fixture.sent("one").await, ["re: pills"]);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_takes_only_the_first_request_of_a_turn_is_not_asked_every_second() {
    let mut fixture = Fixture::new(GROUPS);
    let availability = fixture.queue.availability.clone();
    fixture.start(move |assignment| {
        let model = assignment.group.model.as_ref().unwrap();
        availability.note_answer(model);
        availability.note_fault(model, &Fault::new(Cause::Busy, "too many tokens"));
        std::future::ready(Ending::Failed(Failure::ModelUnavailable("busy".into())))
    });
    fixture.say("one", "pills").await;
    sleep(HOUR).await;
    let tries = fixture.runs().len();
    assert!((60..75).contains(&tries), "{tries}");
}
