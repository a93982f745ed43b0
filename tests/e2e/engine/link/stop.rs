//! `/stop` ends what a turn is doing, and keeps the sandbox and the conversation.

use std::{
    sync::{Mutex, mpsc},
    time::{Duration, Instant},
};

use serde_json::json;

use super::support::{
    Engine, assert_calls_are_answered, await_file, calls, events, newest_turn, of_type,
};
use crate::{
    engine::{APIS, answer_first, has, history, lacks, last},
    harness::{Answer, Rig, script::obey, until},
};

with_each_engine!(
    a_command_ends_with_its_children_and_the_sandbox_and_the_conversation_stay,
    a_model_request_ends_and_the_stopped_turn_survives_a_restart,
);

/// `timeout` and `setsid` move their commands out of the shell's process group, and the last
/// command ignores a polite signal.
const HANG: &str = "echo begun; touch /tmp/same-sandbox; \
    timeout 900 tail -f /dev/null & setsid -w tail -f /dev/null & \
    sleep 0.2; trap \"\" TERM; touch hanging; tail -f /dev/null";

/// Far more than a stop needs, and less than the host waits before it removes the sandbox.
const MAX_STOP_TIME: Duration = Duration::from_secs(3);

/// Stops the running turn from its chat, and waits until it has ended.
fn stop(rig: &Rig) {
    let turn = newest_turn(rig);
    let began = Instant::now();
    rig.say("home", "pia", "/stop");
    until("the turn to end", || {
        !of_type(&events(rig, &turn), "end").is_empty()
    });
    assert!(began.elapsed() < MAX_STOP_TIME, "{:?}", began.elapsed());
}

fn a_command_ends_with_its_children_and_the_sandbox_and_the_conversation_stay(engine: Engine) {
    let second_call = json!({"command": "touch too-late"});
    let rig = engine.start(vec![
        engine.run("echo first-$((1 + 1))"),
        engine
            .run(HANG)
            .and_tool(engine.shell_tool(), second_call)
            .and_tool(engine.host_tool("send_message"), json!({"text": "Late."})),
        engine.run("cat /proc/[0-9]*/comm; ls /tmp"),
        Answer::text("Done."),
    ]);
    rig.say("home", "pia", "book Milan");
    await_file(&rig, "hanging");
    let containers = rig.containers();
    stop(&rig);

    let stopped_calls = calls(&events(&rig, &newest_turn(&rig)));
    let failed: Vec<_> = stopped_calls.iter().map(|call| call.failed).collect();
    assert_eq!(failed, [false, true, true, true]);
    has(&stopped_calls[1].output, "stopped");
    if engine == Engine::Builtin {
        has(&stopped_calls[1].output, "begun");
    }

    assert_eq!(rig.ask("main", "what runs?"), "Done.");
    let listing = &calls(&events(&rig, &newest_turn(&rig)))[0].output;
    has(listing, "same-sandbox");
    lacks(listing, "tail");
    lacks(listing, "timeout");
    assert_eq!(rig.containers(), containers);
    assert!(!rig.path("state/groups/main/too-late").exists());
    assert_eq!(rig.await_sent("home", 1), ["Stopped."]);

    for part in ["book Milan", "first-2", "stopped"] {
        has(&history(&last(&rig)), part);
    }
    assert_calls_are_answered(&last(&rig));
}

fn a_model_request_ends_and_the_stopped_turn_survives_a_restart(engine: Engine) {
    // The second request gets no answer until the test ends.
    let (_release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let rig = Rig::scripted(&engine.config(""), move |request| {
        let sent = history(request);
        if sent.contains("and now?") {
            return Answer::text("Done.");
        }
        if sent.contains("first-2") {
            let _ = released.lock().unwrap().recv();
        }
        engine.run("echo first-$((1 + 1))")
    });
    rig.say("home", "pia", "book Milan");
    until("the second request", || rig.model.requests().len() == 2);
    stop(&rig);
    let turn = newest_turn(&rig);
    until("the tokens of both requests", || {
        of_type(&events(&rig, &turn), "tokens").len() == 2
    });
    let recorded = events(&rig, &turn);
    let tokens = of_type(&recorded, "tokens");
    assert!(tokens[0]["estimated"].is_null());
    assert_eq!(tokens[1]["estimated"], true);

    rig.stop();
    rig.run();
    assert_eq!(rig.ask("main", "and now?"), "Done.");
    for part in ["book Milan", "first-2"] {
        has(&history(&last(&rig)), part);
    }
    assert_calls_are_answered(&last(&rig));
}

#[test]
fn a_stopped_conversation_is_whole_in_each_chat_api() {
    let engine = Engine::Builtin;
    for api in &APIS[1..3] {
        let calls = engine
            .run(HANG)
            .and_tool("bash", json!({"command": "true"}));
        let config = format!("{api}{}", engine.config(""));
        let rig = Rig::scripted(&config, answer_first(vec![calls]));
        rig.say("home", "pia", "book Milan");
        await_file(&rig, "hanging");
        stop(&rig);

        assert_eq!(rig.ask("main", "hello"), "re: hello");
        let messages = last(&rig).body["messages"].as_array().unwrap().clone();
        let roles: Vec<_> = messages.iter().map(|message| &message["role"]).collect();
        let expected = "system user assistant tool tool assistant user";
        assert_eq!(roles, Vec::from_iter(expected.split(' ')));
    }
}

#[test]
fn what_the_command_detached_ends_too_and_earlier_jobs_go_on() {
    let engine = Engine::Builtin;
    let rig = engine.start(vec![
        engine.run("(setsid sleep 900 &)"),
        engine.run("(setsid tail -f /dev/null &); sleep 0.2; touch hanging; sleep 900"),
    ]);
    rig.say("home", "pia", "go");
    await_file(&rig, "hanging");
    stop(&rig);
    let listing = rig.shell("main", "cat /proc/[0-9]*/comm");
    lacks(&listing, "tail");
    assert_eq!(listing.matches("sleep").count(), 1, "{listing}");
}

#[test]
fn a_call_that_is_cut_off_is_an_error_in_the_log_and_the_model_is_warned() {
    let scope = "scopes = ['s']\n[scopes.s]\nskill = 'tools'\ntools = ['slow']";
    let slow = Answer::tool("s__slow", json!({"seconds": 600}));
    let rig = Rig::scripted(&Engine::Builtin.config(scope), answer_first(vec![slow]));
    rig.say("home", "pia", "go");
    until("the call", || rig.audit("tool").len() == 1);
    stop(&rig);
    until("the error", || {
        rig.ok(&["log"])
            .contains("error    s__slow  the call was cut off")
    });
    rig.ask("main", "go on");
    has(&history(&last(&rig)), "check whether it took effect");
}

#[test]
fn a_gate_ends_with_its_children() {
    let schedule = format!(
        "[schedules.mail]\ngroup = 'main'\nevery = '100d'\nprompt = 'Read.'\ngate = '{HANG}'"
    );
    let rig = Rig::scripted(&Engine::Builtin.config(&schedule), obey);
    rig.ok(&["tasks", "run", "mail"]);
    await_file(&rig, "hanging");
    stop(&rig);
    assert!(rig.model.requests().is_empty());

    let listing = rig.shell("main", "cat /proc/[0-9]*/comm; ls /tmp");
    has(&listing, "same-sandbox");
    lacks(&listing, "tail");
}
