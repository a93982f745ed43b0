//! Text that is given to a turn while it runs.

use std::{
    sync::{Mutex, mpsc},
    thread,
    time::Duration,
};

use serde_json::json;

use super::support::{
    Engine, assert_calls_are_answered, await_file, events, newest_turn, texts, turn_id,
};
use crate::{
    engine::{has, history, last},
    harness::{Answer, Rig, http::Endpoint, until},
};

with_each_engine!(
    text_that_arrives_during_a_call_is_read_at_the_next_step,
    text_that_arrives_during_the_answer_is_read_and_both_answers_are_sent,
);

/// The way from the host to the engine has no sign that a test could wait for.
const DELIVERY_TIME: Duration = Duration::from_secs(1);

/// Steers the running turn, calls `release` to let it go on, and waits for the confirmation.
fn steer(rig: &Rig, text: &str, release: impl FnOnce()) {
    let path = format!("/v1/turns/{}/steer", turn_id(&newest_turn(rig)));
    let endpoint = Endpoint::unix(rig.path("state/run/control.sock"), &path)
        .header("content-type", "application/json");
    let body = json!({"text": text});
    let request = thread::spawn(move || endpoint.post(body));
    thread::sleep(DELIVERY_TIME);
    assert!(
        !request.is_finished(),
        "it was confirmed before it was read"
    );
    release();
    let reply = request.join().unwrap();
    assert_eq!(reply.status, 200, "{reply:?}");
}

/// Checks that the next turn has the correction once, also when it starts from what was stored.
fn assert_conversation_keeps_the_correction(rig: &Rig) {
    rig.stop();
    rig.run();
    rig.ask("main", "thanks");
    let sent = history(&last(rig));
    has(&sent, "book Milan");
    assert_eq!(sent.matches("wait, Turin").count(), 1, "{sent}");
    assert_calls_are_answered(&last(rig));
}

fn text_that_arrives_during_a_call_is_read_at_the_next_step(engine: Engine) {
    let rig = engine.start(vec![
        engine.run("touch waiting; until test -e release; do sleep 0.05; done"),
        Answer::text("Turin it is."),
    ]);
    rig.say("home", "pia", "book Milan");
    await_file(&rig, "waiting");
    steer(&rig, "wait, Turin", || {
        rig.write("state/groups/main/release", "");
    });

    assert_eq!(rig.await_sent("home", 1), ["Turin it is."]);
    assert_eq!(rig.model.requests().len(), 2);
    let messages = last(&rig).body["messages"].as_array().unwrap().clone();
    let newest_from_user = messages.iter().rfind(|message| message["role"] == "user");
    has(&newest_from_user.unwrap().to_string(), "wait, Turin");
    has(
        texts(&events(&rig, &newest_turn(&rig)), "steer")[0],
        "wait, Turin",
    );
    assert_conversation_keeps_the_correction(&rig);
}

fn text_that_arrives_during_the_answer_is_read_and_both_answers_are_sent(engine: Engine) {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let rig = Rig::scripted(&engine.config(""), move |request| {
        if history(request).contains("wait, Turin") {
            return Answer::text("Turin it is.");
        }
        let _ = released.lock().unwrap().recv();
        Answer::text("Milan is booked.")
    });
    rig.say("home", "pia", "book Milan");
    until("the first request", || rig.model.requests().len() == 1);
    steer(&rig, "wait, Turin", || drop(release));

    assert_eq!(
        rig.await_sent("home", 1),
        ["Milan is booked.\n\nTurin it is."]
    );
    has(&history(&last(&rig)), "Milan is booked.");
    let events = events(&rig, &newest_turn(&rig));
    assert_eq!(texts(&events, "text"), ["Milan is booked.", "Turin it is."]);
    assert_conversation_keeps_the_correction(&rig);
}
