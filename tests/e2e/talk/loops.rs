//! An exchange with a program that writes at a person's pace.

use std::{thread::sleep, time::Duration};

use crate::harness::*;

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
