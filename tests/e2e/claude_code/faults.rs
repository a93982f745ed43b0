//! Faults of a model's server, and fallbacks.

use std::{
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde_json::json;

use super::{SCOPE, config};
use crate::{
    engine::{has, history, lacks, last},
    harness::{Answer, Request, Rig, http::Endpoint, script::obey, until},
};

const FALLBACKS: &str = "[models.default]\nfallback = ['other', 'spare']\n\
    [models.other]\napi = 'openai'\nurl = '{model}/v1'\nmodel = 'other-1'\n\
    [models.spare]\nurl = '{model}'\nmodel = 'spare-1'\n";

const NO_CREDIT: &str = "Your credit balance is too low to access the Anthropic API.";

/// While the returned value holds an answer, the model `scripted` gives that.
fn with_outage(keys: &str) -> (Rig, Arc<Mutex<Option<Answer>>>) {
    let outage = Arc::<Mutex<Option<Answer>>>::default();
    let shared = outage.clone();
    let rig = Rig::scripted(&config(keys), move |request| {
        let answer = shared.lock().unwrap().clone();
        let answer = answer.filter(|_| request.body["model"] == "scripted");
        answer.unwrap_or_else(|| obey(request))
    });
    (rig, outage)
}

#[test]
fn a_fault_that_is_not_the_conversations_does_not_cost_it() {
    let (rig, outage) = with_outage("");
    rig.ask("main", "plum");
    for (message, shown) in [(NO_CREDIT, "balance is too low"), ("Odd.", "Odd.")] {
        *outage.lock().unwrap() = Some(Answer::error(400, message));
        has(&rig.fails(&["chat", "-g", "main", "-m", "fig"]), shown);
    }
    *outage.lock().unwrap() = None;
    assert_eq!(rig.ask("main", "pear"), "re: pear");
    has(&history(&last(&rig)), "re: plum");
}

#[test]
fn it_starts_afresh_only_if_the_refusal_lasts_and_lies_in_the_conversation() {
    let is_passing = Mutex::new(true);
    let rig = Rig::scripted(&config(""), move |request| {
        let history = history(request);
        let mut is_passing = is_passing.lock().unwrap();
        *is_passing &= !history.contains("Say OK.");
        let is_refused = (*is_passing && history.contains(">fig<"))
            || history.contains(">doomed<")
            || (history.contains(">plum<") && history.contains(">pear<"));
        if is_refused {
            Answer::error(400, "Odd.")
        } else {
            obey(request)
        }
    });
    rig.ask("main", "plum");
    assert_eq!(rig.ask("main", "fig"), "re: fig");
    rig.fails(&["chat", "-g", "main", "-m", "doomed"]);
    rig.ask("main", "date");
    has(&history(&last(&rig)), "re: plum");
    let reply = rig.ask("main", "pear");
    has(&reply, "re: pear");
    has(&reply, "started afresh");
}

#[test]
fn a_refused_tool_is_left_out_and_shown() {
    let keys = format!("scopes = ['site']\n{SCOPE}");
    let rig = Rig::scripted(&config(&keys), |request| {
        let tools = request.tools();
        match tools.iter().position(|tool| tool.ends_with("site__issues")) {
            Some(index) => Answer::error(
                400,
                format!("tools.{index}.custom.input_schema: JSON schema is invalid."),
            ),
            None => obey(request),
        }
    });
    assert_eq!(rig.ask("main", "plum"), "re: plum");
    let requests = rig.model.requests();
    assert_eq!(last(&rig).tools().len(), requests[0].tools().len() - 1);
    assert_eq!(rig.ask("main", "pear"), "re: pear");
    assert_eq!(rig.model.requests().len(), requests.len() + 1);
    has(&rig.ok(&["status"]), "site__issues");
}

#[test]
fn the_fallback_answers_in_the_same_conversation_until_the_first_model_is_back() {
    let (rig, outage) = with_outage(FALLBACKS);
    rig.ask("main", "plum");
    *outage.lock().unwrap() = Some(Answer::error(529, "Overloaded"));
    assert_eq!(rig.ask("main", "pear"), "re: pear");
    let requests = rig.model.requests();
    let asked = Vec::from_iter(requests.iter().map(|request| &request.body["model"]));
    assert_eq!(asked, ["scripted", "scripted", "scripted", "spare-1"]);
    assert_eq!(history(&last(&rig)).matches(">pear<").count(), 1);
    let turn = rig.json(&["turns"])[0]["id"].to_string();
    let record = rig.json(&["turns", "show", turn.trim_matches('"')]);
    has(&record.to_string(), "`spare` in place of `default`");

    *outage.lock().unwrap() = None;
    until("the first model to be asked again", || {
        rig.ask("main", "again");
        last(&rig).body["model"] == "scripted"
    });
    for said in ["re: plum", "re: pear"] {
        has(&history(&last(&rig)), said);
    }
}

/// The first model makes a call and then fails. The fallback makes it too, unless it sees the result.
fn fail_after_a_call(request: &Request) -> Answer {
    if !history(request).contains("tool_result") {
        Answer::text("Booking.").and_tool("Bash", json!({"command": "echo once >> booked"}))
    } else if request.body["model"] == "scripted" {
        Answer::error(400, NO_CREDIT)
    } else {
        Answer::text("Booked.")
    }
}

#[test]
fn a_fallback_takes_over_in_the_middle_of_a_turn() {
    let rig = Rig::scripted(&config(FALLBACKS), fail_after_a_call);
    assert_eq!(rig.ask("main", "book"), "Booking.\n\nBooked.");
    assert_eq!(rig.read("state/groups/main/booked"), "once\n");
    lacks(&history(&last(&rig)), "balance");
}

#[test]
fn a_fallback_takes_over_an_isolated_turn_which_leaves_no_conversation() {
    let keys = format!(
        "chats = ['chat:home']\n{FALLBACKS}[schedules.aside]\ngroup = 'main'\nevery = '100d'\n\
         prompt = 'quince'\ncontext = 'isolated'"
    );
    let rig = Rig::scripted(&config(&keys), fail_after_a_call);
    rig.ok(&["tasks", "run", "aside"]);
    assert_eq!(rig.await_sent("home", 1), ["Booking.\n\nBooked."]);
    assert_eq!(rig.read("state/groups/main/booked"), "once\n");
    let saved = rig.path("state/**/.claude/projects/**/*.jsonl");
    let count_saved = || glob::glob(saved.to_str().unwrap()).unwrap().count();
    assert_eq!(count_saved(), 0);
    rig.ask("main", "book");
    assert_eq!(count_saved(), 1);
}

#[test]
fn the_fallback_reads_a_correction_that_came_while_the_first_model_failed() {
    let keys = format!("chats = ['chat:home']\ntrigger = false\n{FALLBACKS}");
    let rig = Rig::scripted(&config(&keys), |request| {
        if request.body["model"] == "scripted" {
            thread::sleep(Duration::from_secs(2));
            Answer::error(400, NO_CREDIT)
        } else if history(request).contains("wait, Turin") {
            Answer::text("Turin it is.")
        } else {
            Answer::text("<internal>Milan.</internal>")
        }
    });
    rig.say("home", "pia", "book Milan");
    until("the first request", || !rig.model.requests().is_empty());
    let turn = rig.json(&["turns"])[0]["id"].to_string();
    let path = format!("/v1/turns/{}/steer", turn.trim_matches('"'));
    let steered = Endpoint::unix(rig.path("state/run/control.sock"), &path)
        .header("content-type", "application/json")
        .post(json!({"text": "wait, Turin"}));
    assert_eq!(steered.status, 200, "{steered:?}");
    assert_eq!(rig.await_sent("home", 1), ["Turin it is."]);
    for said in ["book Milan", "wait, Turin"] {
        assert_eq!(history(&last(&rig)).matches(said).count(), 1, "{said}");
    }
}
