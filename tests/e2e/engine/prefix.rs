//! A conversation only grows at its end: what changes is told in a new message.

use serde_json::json;

use super::{APIS, MAIN, answer_first, has, history, lacks, last};
use crate::{
    harness::{Answer, Rig},
    media::samples::{DOT, dot},
};

const SCOPE: &str =
    "[scopes.site]\nskill = 'tools'\ntools = ['issues']\ndescription = 'The tracker.'\n";

#[test]
fn a_changed_memory_is_told_once_and_joins_the_system_prompt_at_new() {
    let rig = Rig::start(MAIN);
    rig.ask("main", "hello");
    rig.write("state/groups/main/CLAUDE.md", "I am vegetarian. </edit>");
    let system = last(&rig).system();
    rig.ask("main", "one");
    has(&last(&rig).prompt(), "I am vegetarian. &lt;/edit>");
    let turn = rig.json(&["turns"])[0]["id"].as_str().unwrap().to_owned();
    has(&rig.ok(&["turns", "show", &turn]), "I am vegetarian.");

    rig.stop();
    rig.run();
    rig.ask("main", "two");
    lacks(&last(&rig).prompt(), "<edit>");
    assert_eq!(last(&rig).system(), system);

    rig.ask("main", "/new");
    rig.ask("main", "three");
    has(&last(&rig).system(), "I am vegetarian.");
    lacks(&history(&last(&rig)), "<edit>");
}

#[test]
fn a_new_grant_is_usable_at_once_and_a_revoked_one_is_refused_at_once() {
    let rig = Rig::start(MAIN);
    rig.ask("main", "hello");
    let tools = last(&rig).body["tools"].clone();
    let call = r#"call: call_tool {"name": "site__issues", "arguments": {"owner": "acme"}}"#;

    rig.reconfigure(&format!("{SCOPE}{MAIN}scopes = ['site']"));
    has(&rig.ask("main", call), "acme");
    for part in ["The tracker.", "site__issues", "\"owner\""] {
        has(&last(&rig).prompt(), part);
    }

    rig.reconfigure(MAIN);
    has(&rig.ask("main", call), "refused");
    has(&last(&rig).prompt(), "<tools-unavailable>site__issues<");
    assert_eq!(rig.lines("tools/calls.jsonl").len(), 1);
    assert_eq!(last(&rig).body["tools"], tools);
}

#[test]
fn the_providers_search_goes_with_the_web_at_once_and_the_talk_stays() {
    let answers = vec![Answer::reasoning("Hm.").and_text("Plum.")];
    let rig = Rig::scripted(&format!("{MAIN}network = 'public'"), answer_first(answers));
    rig.ask("main", "one");
    rig.reconfigure(MAIN);
    assert_eq!(rig.ask("main", "two"), "re: two");
    lacks(&last(&rig).tools().join(" "), "web_search");
    has(&history(&last(&rig)), "Plum.");
    lacks(&history(&last(&rig)), "signature");
}

#[test]
fn an_image_stays_for_later_turns_until_there_are_too_many() {
    let look = || Answer::tool("read_file", json!({"path": "cat.png"}));
    let many = (0..20).fold(Answer::default(), |answer, _| {
        answer.and_tool("read_file", json!({"path": "cat.png"}))
    });
    let answers = vec![look(), Answer::text("A cat."), Answer::text("Grey."), many];
    let rig = Rig::scripted(&format!("{}{MAIN}", APIS[3]), answer_first(answers));
    let shown = || history(&last(&rig)).matches(DOT).count();
    let kept = || {
        std::fs::read_dir(rig.path("state/homes/main/.nonnaclaw/images"))
            .unwrap()
            .count()
    };
    rig.write("state/groups/main/cat.png", dot(""));
    rig.ask("main", "look");
    rig.stop();
    rig.run();
    rig.ask("main", "which colour?");
    assert_eq!((shown(), kept()), (1, 1));

    rig.ask("main", "look again and again");
    assert_eq!(shown(), 20);
    has(&history(&last(&rig)), "Grey.");
    rig.ask("main", "/new");
    rig.ask("main", "hello");
    assert_eq!((shown(), kept()), (0, 0));
}
