//! A conversation over many turns: kept, compacted, archived and recovered.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;

use super::{APIS, MAIN, archive, has, history, lacks, last, stored};
use crate::harness::{Answer, HOME, Request, Rig, script::obey};

const SMALL: &str = "[models.default]\ncontext_tokens = 8192\n";

fn wants_summary(request: &Request) -> bool {
    request.system().starts_with("Summarise")
}

#[test]
fn a_conversation_survives_a_restart_and_new_archives_it() {
    let rig = Rig::start(MAIN);
    rig.ask("main", "the word is plum");
    rig.stop();
    rig.run();
    rig.ask("main", "which word?");
    has(&history(&last(&rig)), "re: the word is plum");

    rig.ask("main", "/new");
    assert_eq!(rig.ask("main", "and now?"), "re: and now?");
    lacks(&history(&last(&rig)), "plum");
    has(&archive(&rig), "re: the word is plum");
}

#[test]
fn a_long_conversation_is_summarised_before_it_outgrows_the_model() {
    let rig = Rig::scripted(&format!("{SMALL}{MAIN}"), |request| {
        Answer::text(if wants_summary(request) {
            "They counted."
        } else {
            "Noted."
        })
    });
    for count in 0..12 {
        assert_eq!(
            rig.ask("main", &format!("number-{count} {}", "word ".repeat(400))),
            "Noted."
        );
    }
    assert!(
        rig.model
            .requests()
            .iter()
            .all(|request| request.body.to_string().len() < 6144 * 3)
    );
    let sent = history(&last(&rig));
    has(&sent, "They counted.");
    lacks(&sent, "number-0 ");
    let archive = archive(&rig);
    has(&archive, "number-0 ");
    let all = format!("{sent}{archive}");
    for count in 0..12 {
        assert_eq!(all.matches(&format!("number-{count} ")).count(), 1);
    }
}

#[test]
fn one_long_turn_is_compacted_and_keeps_its_request_even_if_no_summary_comes() {
    let steps = AtomicU32::new(0);
    let rig = Rig::scripted(&format!("{SMALL}{MAIN}"), move |request| {
        if wants_summary(request) {
            Answer::error(400, "no")
        } else if steps.fetch_add(1, Ordering::Relaxed) < 15 {
            Answer::tool("bash", json!({"command": "seq 9999"}))
        } else {
            Answer::text("Finished.")
        }
    });
    assert_eq!(rig.ask("main", "count the stars"), "Finished.");
    assert!(
        rig.model
            .requests()
            .iter()
            .all(|request| request.body.to_string().len() < 6144 * 4)
    );
    has(&last(&rig).prompt(), "count the stars");
    has(&archive(&rig), "seq 9999");
}

#[test]
fn a_call_that_a_summary_leaves_out_is_repeated_only_after_a_reminder() {
    let steps = AtomicU32::new(0);
    let rig = Rig::scripted(&format!("{SMALL}{HOME}"), move |request| {
        if wants_summary(request) {
            return Answer::text("Some counting.");
        }
        match steps.fetch_add(1, Ordering::Relaxed) {
            0 | 16 | 17 => Answer::tool("send_message", json!({"text": "Pay the rent."})),
            1..16 => Answer::tool("bash", json!({"command": "seq 9999"})),
            _ => Answer::text("Finished."),
        }
    });
    rig.say("home", "pia", "remind me, and count");
    assert_eq!(
        rig.await_sent("home", 3),
        ["Pay the rent.", "Pay the rent.", "Finished."]
    );
    let requests = rig.model.requests();
    let is_reminded = |request| history(request).contains("Not repeated: you made this call");
    assert!(requests.iter().any(is_reminded));
}

#[test]
fn a_call_that_could_not_be_made_is_made_after_a_compaction_with_no_reminder() {
    let steps = AtomicU32::new(0);
    let rig = Rig::scripted(&format!("{SMALL}{HOME}"), move |request| {
        if wants_summary(request) {
            return Answer::text("Some counting.");
        }
        match steps.fetch_add(1, Ordering::Relaxed) {
            0 | 16 => Answer::tool("send_file", json!({"path": "list.txt"})),
            1..16 => Answer::tool("bash", json!({"command": "seq 9999 | tee list.txt"})),
            _ => Answer::text("Finished."),
        }
    });
    rig.ask("main", "send the list, and count");
    let requests = rig.model.requests();
    assert!(requests.iter().any(wants_summary));
    lacks(
        &String::from_iter(requests.iter().map(history)),
        "Not repeated",
    );
}

#[test]
fn the_apis_own_count_calls_for_compaction_too() {
    let rig = Rig::scripted(MAIN, |request| {
        let is_second_turn = request.prompt().contains(">two");
        let input_tokens = if is_second_turn { 190_000 } else { 9 };
        obey(request).usage(input_tokens, 1)
    });
    for text in ["one", "two", "three"] {
        rig.ask("main", text);
    }
    assert_eq!(
        rig.model
            .requests()
            .iter()
            .filter(|request| wants_summary(request))
            .count(),
        1
    );
}

#[test]
fn a_message_larger_than_the_context_is_cut_and_the_user_is_told() {
    let rig = Rig::scripted(&format!("{SMALL}{MAIN}"), |_| Answer::text("Noted."));
    has(
        &rig.ask("main", &format!("{0} middle {0}", "word ".repeat(3000))),
        "more than the model can read",
    );
    lacks(&last(&rig).prompt(), "middle");
    has(&archive(&rig), "middle");
}

#[test]
fn an_oversized_conversation_is_archived_and_started_afresh_once() {
    let rig = Rig::scripted(MAIN, |request| match history(request) {
        sent if sent.contains("re: plum") || sent.contains("hopeless") => {
            Answer::error(400, "prompt is too long: 210000 tokens > 200000 maximum")
        }
        _ => obey(request),
    });
    rig.ask("main", "plum");
    let reply = rig.ask("main", "pear");
    has(&reply, "re: pear");
    has(&reply, "started afresh");
    has(&archive(&rig), "re: plum");

    // When starting afresh does not help, the conversation was not the cause, and stays.
    has(
        &rig.fails(&["chat", "-g", "main", "-m", "hopeless"]),
        "too long",
    );
    rig.ask("main", "fig");
    has(&history(&last(&rig)), "re: pear");
    lacks(&archive(&rig), "pear");
}

#[test]
fn a_stale_conversation_is_archived_and_does_not_fail_every_turn() {
    let rig = Rig::start(MAIN);
    rig.ask("main", "plum");
    stored(&rig, "replace(body, 'builtin/1', 'builtin/99')");
    assert_eq!(rig.ask("main", "pear"), "re: pear");
    lacks(&history(&last(&rig)), "plum");
    has(&archive(&rig), "plum");
}

#[test]
fn a_conversation_goes_on_when_the_config_changes_its_api() {
    let rig = Rig::start(MAIN);
    rig.shell("main", "echo plum");
    for api in APIS {
        rig.reconfigure(&format!("{api}{MAIN}"));
        assert_eq!(rig.ask("main", "fig"), "re: fig");
        has(&history(&last(&rig)), "echo plum");
    }
    assert_eq!(archive(&rig), "");
}

#[test]
fn a_conversation_in_the_first_stored_format_still_goes_on() {
    let rig = Rig::start(MAIN);
    rig.ask("main", "hello");
    let messages = json!([
        {"role": "user", "text": "list"},
        {"role": "assistant", "text": "", "calls": [{"id": "t1", "name": "bash", "arguments": {"command": "ls"}}]},
        {"role": "results", "results": [{"id": "t1", "name": "bash", "failed": false, "text": "plum.txt"}]},
        {"role": "assistant", "text": "", "tokens": 110},
    ]);
    let old = json!({
        "version": "builtin/1", "api": "anthropic", "model": "scripted", "learnt": {}, "summary": "",
        "messages": messages,
    });
    stored(&rig, &format!("'{old}'"));
    rig.ask("main", "again");
    let sent = last(&rig).body["messages"].clone();
    assert_eq!(sent[2]["content"][0]["content"][0]["text"], "plum.txt");
    assert_ne!(
        sent[3]["content"],
        json!([]),
        "the API refuses an empty message"
    );
}
