//! When the world is at fault, work waits and the owner is told.

use std::sync::{Arc, Mutex};

use serde_json::json;

use super::{has, lacks};
use crate::harness::{Answer, Rig, script::obey, until};

const GROUPS: &str = "[groups.family]\nchats = ['chat:home']\ntrigger = false\nscopes = ['site']\n\
    [groups.owner]\nchats = ['chat:boss']\nadmin = true\nsenders = ['chat:pia']\n\
    [scopes.site]\nskill = 'tools'\ntools = ['comment']\n";

/// What the model answers after a tool's result, in place of obeying.
type Outage = Arc<Mutex<Option<Answer>>>;

fn start(more: &str) -> (Rig, Outage) {
    let outage = Outage::default();
    let answer = outage.clone();
    let rig = Rig::scripted(&format!("{more}\n{GROUPS}"), move |request| {
        let is_first_call = request.prompt().contains("call: ") && request.results().is_empty();
        let answer = answer.lock().unwrap().clone().filter(|_| !is_first_call);
        answer.unwrap_or_else(|| obey(request))
    });
    (rig, outage)
}

#[test]
fn with_no_credit_a_turn_waits_with_its_call_made_once_and_only_the_owner_hears_why() {
    let (rig, outage) = start("");
    *outage.lock().unwrap() = Some(Answer::error(
        400,
        "Your credit balance is too low: billing.test",
    ));
    rig.say(
        "home",
        "rosa",
        r#"call: site__comment {"body": "heart pills"}"#,
    );
    has(&rig.await_sent("boss", 1)[0], "no credit left");
    has(&rig.await_sent("home", 1)[0], "I keep your messages");

    *outage.lock().unwrap() = None;
    rig.stop();
    rig.run();
    has(&rig.await_sent("home", 2)[1], "heart pills");
    assert_eq!(
        rig.await_sent("boss", 2)[1..],
        ["The model `default` answers again."]
    );
    rig.settle();
    assert_eq!(rig.lines("tools/calls.jsonl").len(), 1);
    assert_eq!(rig.sent("home").len(), 2);
    lacks(
        &[rig.sent("home"), rig.sent("boss")].concat().join(" "),
        "billing",
    );
    lacks(&rig.sent("boss").join(" "), "pills");
}

#[test]
fn retry_after_costs_one_request_and_a_new_key_ends_the_wait() {
    let (rig, outage) = start("");
    *outage.lock().unwrap() = Some(Answer::retry_after(429, 1200));
    rig.say("home", "rosa", "one");
    rig.await_sent("home", 1);
    has(&rig.fails(&["chat", "-m", "two"]), "429");
    rig.await_polls();
    assert_eq!(rig.model.requests().len(), 1);

    *outage.lock().unwrap() = None;
    rig.reconfigure(&format!("models.default.key.env = 'TOKEN'\n{GROUPS}"));
    assert_eq!(rig.await_sent("home", 2)[1], "re: one");
}

#[test]
fn a_message_that_alone_makes_the_server_fail_is_set_aside_and_holds_up_no_other() {
    let rig = Rig::scripted(GROUPS, |request| match request.prompt() {
        prompt if prompt.contains("poison") => Answer::error(500, "Segmentation fault"),
        _ => obey(request),
    });
    rig.say("home", "rosa", "poison");
    until("a first try", || !rig.model.requests().is_empty());
    rig.say("home", "rosa", "fine");
    until("the answer", || {
        rig.sent("home").contains(&"re: fine".into())
    });
    let sent = rig.sent("home").join(" ");
    has(&sent, "set it aside");
    lacks(&sent, "Segmentation");
    until("the alert", || {
        rig.sent("boss").concat().contains("was set aside")
    });
}

#[test]
fn the_owner_hears_of_a_fallback_a_spent_budget_and_a_refused_reload_and_of_their_ends() {
    let spare = "[models.spare]\nurl = '{model}'\nmodel = 'spare'\n";
    let config =
        |keys: &str| format!("[models.default]\n{keys}\nfallback = ['spare']\n{spare}{GROUPS}");
    let rig = Rig::scripted(
        &config("model = 'down'"),
        |request| match request.body["model"].as_str() {
            Some("down") => Answer::error(529, "Overloaded"),
            _ => obey(request),
        },
    );
    let await_alert = |part: &str| until(part, || rig.sent("boss").concat().contains(part));
    rig.say("home", "rosa", "one");
    await_alert("The fallback `spare` answers meanwhile.");

    rig.configure("this is not TOML");
    await_alert("The changed config was refused");
    rig.reconfigure(&format!("defaults.daily_tokens = 200\n{}", config("")));
    rig.say("home", "rosa", "two");
    for part in [
        "valid again",
        "`default` answers again",
        "`family` has spent its budget",
    ] {
        await_alert(part);
    }
    rig.reconfigure(&config(""));
    await_alert("`family` no longer holds anything back");
    assert!(rig.sent("boss").len() <= 6);
    assert_eq!(rig.sent("home"), ["re: one", "re: two"]);
}

#[test]
fn alerts_go_to_the_chat_that_is_named_or_nowhere() {
    for (setting, alerts) in [("'chat:quiet'", 1), ("false", 0)] {
        let (rig, outage) = start(&format!("assistant.alerts = {setting}"));
        *outage.lock().unwrap() = Some(Answer::error(401, "no"));
        rig.say("home", "rosa", "one");
        rig.await_sent("home", 1);
        assert_eq!(rig.sent("quiet").len(), alerts);
        assert!(
            rig.sent("quiet")
                .iter()
                .all(|alert| alert.contains("the variable MODEL_KEY, and restart the daemon"))
        );
        assert_eq!(json!(rig.sent("boss")), json!([]));
    }
}

#[test]
fn an_alert_that_never_reached_its_chat_is_sent_to_the_next_that_is_named() {
    let (rig, outage) = start("assistant.alerts = 'chat:boss'");
    *outage.lock().unwrap() = Some(Answer::error(401, "no"));
    rig.say("home", "rosa", "one");
    rig.await_sent("boss", 1);
    rig.stop();
    rig.sql("UPDATE outbox SET chat = 'gone:boss', outcome = NULL, attempts = 0 WHERE is_alert");
    rig.run();
    has(&rig.await_sent("boss", 2)[1], "the variable MODEL_KEY");
    lacks(&rig.ok(&["queue"]), "gone:boss");
}
