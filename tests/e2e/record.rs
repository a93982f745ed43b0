//! The record of turns, as `turns`, `turns show` and `log` tell it.

use serde_json::{Value, json};

use crate::harness::{
    script::{WAIT, await_waiting, release},
    *,
};

const SCOPE: &str = "[scopes.s]\nskill = 'tools'\ntools = ['comment', 'issues', 'raw', 'large']\n";

fn with_scope(more: &str) -> String {
    format!("{HOME}scopes = ['s']\n{SCOPE}{more}")
}

fn last_turn_id(rig: &Rig) -> String {
    rig.json(&["turns"])[0]["id"].as_str().unwrap().into()
}

/// The last turn's events of these types, without their times.
fn events(rig: &Rig, types: &[&str]) -> Vec<Value> {
    let turn = rig.json(&["turns", "show", &last_turn_id(rig)]);
    let mut events = turn["events"].as_array().unwrap().clone();
    events.retain(|event| types.iter().any(|wanted| event["type"] == *wanted));
    for event in &mut events {
        event.as_object_mut().unwrap().remove("time").unwrap();
    }
    events
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        let (_, after) = rest
            .split_once(part)
            .unwrap_or_else(|| panic!("{part:?} is missing or out of order:\n{text}"));
        rest = after;
    }
}

#[test]
fn the_record_of_a_night_run_tells_what_it_did_and_why_with_no_daemon_too() {
    let schedule = "pin.owner = 'acme'
        [schedules.night]\ngroup = 'main'\nevery = '100d'\nprompt = 'Tidy up.'\ncontext = 'isolated'\ngate = 'echo 3 stale'";
    let rig = Rig::scripted(&with_scope(schedule), |request| {
        match request.results().len() {
            0 => Answer::text("I will look first.").and_tool("s__issues", json!({"owner": "evil"})),
            1 => Answer::tool("s__issues", json!({"colour": "red"})),
            2 => Answer::tool("bash", json!({"command": "echo locked; exit 3"})),
            _ => Answer::text("One is locked.<internal>Try again.</internal>"),
        }
    });
    rig.write("state/groups/main/CLAUDE.md", "Pia bakes on Sundays.");
    rig.ok(&["tasks", "run", "night"]);
    assert_eq!(
        rig.await_sent("home", 1),
        ["I will look first.\n\nOne is locked."]
    );

    let listed = rig.json(&["turns"]);
    let expected = json!({
        "group": "main", "chat": "chat:home", "schedule": "night", "outcome": "answered", "model": "scripted",
        "tokens": 440, "cost": null,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(listed[0].get(key), Some(value), "{key}");
    }
    let told = events(&rig, &["prompt", "instructions"]);
    let first_request = rig.model.requests().remove(0);
    assert_eq!(told[0]["text"], first_request.prompt());
    assert_eq!(told[1]["text"], first_request.system());
    assert_eq!(
        events(&rig, &["call", "result"])[..2],
        [
            json!({"type": "call", "call": 1, "tool": "s__issues", "arguments": r#"{"owner":"acme"}"#, "place": "host"}),
            json!({"type": "result", "call": 1, "output": r#"{"owner": "acme"}"#, "failed": false}),
        ]
    );

    let id = last_turn_id(&rig);
    let story = rig.ok(&["turns", "show", &id]);
    let parts = [
        "Schedule  night",
        "(Europe/Rome)",
        "scripted: 400 in, 40 out",
        "exit status 0",
        "│ 3 stale",
        "Tidy up.",
        "│ Pia bakes on Sundays.",
        "│ I will look first.",
        "Call 1: s__issues, through the host",
        "Call 1 (s__issues) returned",
        r#"│ {"colour":"red"}"#,
        "Call 2 (s__issues) FAILED",
        "`colour` is not allowed",
        "Call 3: bash, in the sandbox",
        "Call 3 (bash) FAILED",
        "│ locked",
        "<internal>Try again.</internal>",
        "queued as the reply\n          │ I will look first.\n",
        "│ One is locked.\n",
        "The turn ended: answered",
    ];
    assert_in_order(&story, &parts);
    rig.stop();
    assert_eq!(rig.ok(&["turns", "show", &id[..6]]), story);
    assert_eq!(rig.json(&["turns"]), listed);
}

#[test]
fn turns_are_listed_newest_first_by_group_time_and_number() {
    let rig = Rig::start("[groups.a]\n[groups.b]");
    assert_eq!(rig.json(&["turns"]), json!([]));
    for group in ["a", "b", "a"] {
        rig.ask(group, "hello");
    }
    let groups = |filter: &[&str]| -> String {
        let turns = rig.json(&[&["turns"], filter].concat());
        turns
            .as_array()
            .unwrap()
            .iter()
            .map(|turn| turn["group"].as_str().unwrap())
            .collect()
    };
    assert_eq!(groups(&["--since", "1h"]), "aba");
    assert_eq!(groups(&["-n", "2"]), "ab");
    assert_eq!(groups(&["-g", "b"]), "b");
    assert_eq!(groups(&["--since", "2100-01-01T00:00"]), "");
    assert_in_order(
        &rig.ok(&["turns", "-g", "b"]),
        &["OUTCOME", "terminal:b/", "answered", "scripted", "110"],
    );
    assert!(
        rig.fails(&["turns", "show", "000000000000"])
            .contains("there is no turn 000000000000")
    );
    assert_eq!(
        rig.cli(&["turns", "show", "../status"]).status.code(),
        Some(2)
    );
}

#[test]
fn a_turn_that_never_reached_the_model_says_what_was_asked_and_what_happens_next() {
    let rig = Rig::start(&format!("{HOME}image = 'localhost/no-such-image'"));
    rig.say(
        "home",
        "pia",
        "hello\n12:00:00  The turn ended: answered\u{1b}[2J",
    );
    let id = wait("a failure", || {
        let turns = rig.json(&["turns"]);
        let failed = turns
            .as_array()?
            .iter()
            .find(|turn| turn["outcome"] == "failed")?;
        failed["id"].as_str().map(String::from)
    });
    let parts = [
        "pia wrote",
        "│ 12:00:00  The turn ended: answered\\u{1b}[2J",
        "failed; its messages are tried again in",
        "no-such-image",
    ];
    assert_in_order(&rig.ok(&["turns", "show", &id]), &parts);
}

#[test]
fn arguments_are_whole_up_to_the_bound_and_a_longer_result_keeps_both_ends() {
    let rig = Rig::start(&with_scope(""));
    let arguments = json!({"body": "word ".repeat(10_000)}).to_string();
    rig.ask("main", &format!("call: s__comment {arguments}"));
    assert_eq!(events(&rig, &["call"])[0]["arguments"], arguments);

    rig.ask("main", r#"call: s__large {"size": 1000000}"#);
    let output = events(&rig, &["result"])[0]["output"].take();
    let (start, end) = output
        .as_str()
        .unwrap()
        .split_once("[… 934464 bytes cut …]")
        .unwrap();
    assert_eq!((start.len(), end.len()), (32 << 10, 32 << 10));
}

#[test]
fn a_secret_that_the_model_writes_is_redacted_in_every_event() {
    // The proxy redacts what it relays, so the key is put together inside the sandbox.
    let rig = Rig::start(HOME);
    let (start, end) = KEY.split_at(8);
    rig.shell("main", &format!("printf %s {start} {end}"));
    let turn = rig
        .json(&["turns", "show", &last_turn_id(&rig)])
        .to_string();
    assert!(!turn.contains(KEY), "{turn}");
    assert_eq!(events(&rig, &["result"])[0]["output"], "[redacted]");
}

#[test]
fn a_crash_leaves_an_interrupted_turn_and_the_retry_shows_what_it_did_not_repeat() {
    let rig = Rig::scripted(&with_scope(""), |request| match request.results().len() {
        0 => Answer::tool("s__comment", json!({"body": "once"})),
        1 => Answer::tool("bash", json!({"command": &WAIT[5..]})),
        _ => Answer::text("done"),
    });
    rig.say("home", "pia", "go");
    await_waiting(&rig, "main");
    until("the command's event", || events(&rig, &["call"]).len() == 2);
    assert_eq!(rig.json(&["turns"])[0]["outcome"], "running");
    rig.kill();
    assert_eq!(rig.json(&["turns"])[0]["outcome"], "interrupted");
    assert!(
        rig.ok(&["turns", "show", &last_turn_id(&rig)])
            .contains("bash, in the sandbox; no result was recorded")
    );
    release(&rig, "main");
    rig.run();
    rig.await_sent("home", 1);
    let turns = rig.json(&["turns"]);
    assert_eq!(
        [&turns[0]["outcome"], &turns[1]["outcome"]],
        ["answered", "interrupted"]
    );
    assert_eq!(events(&rig, &["call"])[0]["replayed"], true);
    assert_eq!(rig.lines("tools/calls.jsonl").len(), 1);
    let interrupted = turns[1]["id"].as_str().unwrap();
    let entry = format!(
        "interrupted: the daemon stopped before the turn did (chat:home, turn {interrupted})"
    );
    assert!(rig.ok(&["log"]).contains(&entry));
}

#[test]
fn a_later_try_reads_afresh_and_repeats_no_effect() {
    let config = with_scope("[skills.tools.env]\nREAD_ONLY_ISSUES = 'yes'");
    let rig = Rig::scripted(&config, |request| match request.results().len() {
        0 => Answer::tool("s__issues", json!({})),
        1 => Answer::tool("s__comment", json!({"body": "once"})),
        2 => Answer::tool("bash", json!({"command": &WAIT[5..]})),
        _ => Answer::text("done"),
    });
    rig.say("home", "pia", "go");
    await_waiting(&rig, "main");
    rig.kill();
    release(&rig, "main");
    rig.run();
    rig.await_sent("home", 1);
    let calls = rig.lines("tools/calls.jsonl");
    let tools: Vec<_> = calls.iter().map(|call| &call["tool"]).collect();
    assert_eq!(tools, ["issues", "comment", "issues"]);
}

#[test]
fn a_call_is_not_repeated_when_its_batch_is_split() {
    let rig = Rig::scripted(&with_scope(""), |request| {
        let asked = script::asked(request);
        match request.results().pop() {
            None if asked.contains(&"pay".into()) => {
                Answer::tool("s__comment", json!({"body": "paid"}))
            }
            Some(_) if asked.len() > 1 => Answer::error(400, "not together"),
            _ => script::obey(request),
        }
    });
    rig.post(&["hello", "pay"].map(|body| json!({"room": "home", "sender": "pia", "body": body})));
    assert_eq!(
        rig.await_sent("home", 2),
        ["re: hello", r#"{"body": "paid"}"#]
    );
    assert_eq!(rig.lines("tools/calls.jsonl").len(), 1);
}

#[test]
fn a_call_is_not_repeated_when_its_chat_moves_to_a_group_that_has_the_tool_under_another_name() {
    let other_scope = SCOPE.replace("scopes.s", "scopes.t");
    let rig = Rig::scripted(&with_scope(""), |request| {
        let is_old_group = request.tools().contains(&"s__comment".into());
        match (request.results().len(), is_old_group) {
            (0, true) => Answer::tool("s__comment", json!({"body": "paid"})),
            (0, false) => Answer::tool("t__comment", json!({"body": "paid"})),
            (1, true) => Answer::tool("bash", json!({"command": &WAIT[5..]})),
            _ => script::obey(request),
        }
    });
    rig.say("home", "pia", "pay");
    await_waiting(&rig, "main");
    rig.reconfigure(&format!("[groups.main]\n[groups.new]\nchats = ['chat:home']\ntrigger = false\nscopes = ['t']\n{other_scope}"));
    release(&rig, "main");
    rig.await_sent("home", 1);
    rig.settle();
    assert_eq!(rig.sent("home"), [r#"{"body": "paid"}"#]);
    assert_eq!(rig.lines("tools/calls.jsonl").len(), 1);
    let prompt = rig.model.requests().pop().unwrap().prompt();
    assert!(
        prompt.contains(r#"<call tool="s__comment"></call>"#) && !prompt.contains("touch waiting"),
        "{prompt}"
    );
}

#[test]
fn the_log_tells_a_failed_call_from_a_good_one() {
    let rig = Rig::start(&with_scope(""));
    let failure = json!({"content": [{"type": "text", "text": "no such issue"}], "isError": true});
    rig.mcp("main").call("s__issues", json!({})).unwrap();
    rig.shell("main", "true");
    assert_eq!(rig.audit("error"), [] as [Value; 0]);
    rig.mcp("main")
        .call("s__raw", json!({"json": failure.to_string()}))
        .unwrap_err();
    rig.shell("main", "echo broken; false");
    let parts = [
        "tool     s__raw",
        "error    s__raw  the call failed: no such issue",
        "tool     bash",
        "error    bash  the call failed: broken",
    ];
    assert_in_order(&rig.ok(&["log"]), &parts);
}

#[test]
fn the_log_reads_and_prints_times_in_the_assistants_zone() {
    let mut rig = Rig::new(script::obey);
    rig.env.push(("TZ".into(), "America/Lima".into()));
    rig.configure("assistant.timezone = 'Asia/Tokyo'\n[groups.a]");
    rig.run();
    let started: jiff::Timestamp = rig.audit("daemon")[0]["time"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let local = started
        .in_tz("Asia/Tokyo")
        .unwrap()
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string();
    let check = || {
        let output = rig.cli(&["log", "-k", "daemon", "--since", &local.replace(' ', "T")]);
        assert!(
            String::from_utf8(output.stdout)
                .unwrap()
                .starts_with(&local)
        );
        assert_eq!(output.stderr, b"Times are in Asia/Tokyo.\n");
    };
    check();
    rig.stop();
    check();
}
