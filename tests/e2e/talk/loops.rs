//! An exchange with a program that writes at a person's pace.

use std::{thread::sleep, time::Duration};

use crate::{engine::has, harness::*};

/// It is too slow to count as faster than a person can type.
const PACE: Duration = Duration::from_millis(2300);

#[test]
fn a_loop_that_a_reminder_starts_ends_within_ten_replies_and_a_person_gets_past_that() {
    let schedule = "[schedules.pills]\ngroup = 'main'\ncron = '0 0 1 1 *'\ntext = 'Pills!'";
    let rig = Rig::start(&format!("{HOME}{schedule}"));
    rig.ok(&["tasks", "run", "pills"]);
    for count in 1..=10 {
        rig.await_sent("home", count);
        sleep(PACE);
        rig.say("home", "bot", "ok");
    }
    rig.settle();
    let sent = rig.sent("home");
    assert_eq!(sent.len(), 10);
    has(&sent[9], "send two messages in a row");

    rig.say("home", "bot", "I am a person");
    assert_eq!(rig.await_sent("home", 11)[10], "re: I am a person");
}
