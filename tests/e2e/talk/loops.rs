//! An exchange with a program that writes at a person's pace.

use std::{thread::sleep, time::Duration};

use serde_json::json;

use crate::{engine::has, harness::*};

/// It is too slow to count as faster than a person can type.
const PACE: Duration = Duration::from_millis(2300);

#[test]
fn a_loop_that_a_reminder_starts_ends_within_ten_replies_and_a_person_gets_past_that() {
    let schedule = "[schedules.pills]\ngroup = 'main'\ncron = '0 0 1 1 *'\ntext = 'Pills!'";
    let rig = Rig::start(&format!("{HOME}{schedule}"));
    rig.ok(&["tasks", "run", "pills"]);
    let ends_the_loop = |count: &usize| {
        let sent = rig.await_sent("home", *count);
        sleep(PACE);
        rig.say("home", "bot", "ok");
        sent[count - 1].contains("send two messages in a row")
    };
    let count = (1..=10).find(ends_the_loop).unwrap();
    rig.settle();
    assert_eq!(rig.sent("home").len(), count);

    rig.say("home", "bot", "I am a person");
    let sent = rig.await_sent("home", count + 1);
    assert_eq!(sent[count], "re: I am a person");
}

#[test]
fn a_marked_bot_that_opens_the_talk_and_writes_twice_gets_ten_replies_until_a_person_writes() {
    let rig = Rig::start(HOME);
    let from_bot = |sender| json!({"room": "home", "sender": sender, "body": "ok", "bot": true});
    // Each round has a new sender, so that only the mark gives the loop away.
    for round in 0..12 {
        let sender = format!("bot{round}");
        rig.post(&[from_bot(sender.clone()), from_bot(sender)]);
        rig.await_sent("home", (round + 1).min(9));
        rig.settle();
    }
    let sent = rig.sent("home");
    assert_eq!(sent.len(), 9);
    has(&sent[8], "until a person writes");
    has(&rig.ok(&["log"]), "kept as context after all");

    rig.say("home", "pia", "hello");
    rig.await_sent("home", 10);
    rig.post(&[from_bot("bot0".into())]);
    assert_eq!(rig.await_sent("home", 11)[10], "re: ok");
}
