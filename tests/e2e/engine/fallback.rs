//! Which model is asked, and with what.

use std::sync::{Arc, Mutex, atomic::AtomicBool};

use serde_json::json;

use super::{APIS, MAIN, answer_first, archive, has, history, lacks, last};
use crate::harness::{Answer, HOME, Rig, script::obey, until};

const SPARE: &str = "[models.spare]\napi = 'openai'\nurl = '{model}/v1'\nmodel = 'spare-1'\n";

/// What the model `scripted` answers in place of obeying.
type Outage = Arc<Mutex<Option<Answer>>>;

/// `spare_keys` continues the fallback's table.
fn with_fallback(spare_keys: &str) -> (Rig, Outage) {
    let outage = Outage::default();
    let answer = outage.clone();
    let config = format!(
        "[models.default]\nfallback = ['spare']\nsilence_timeout = '1s'\n{SPARE}{spare_keys}\n{MAIN}"
    );
    let rig = Rig::scripted(&config, move |request| {
        let answer = answer.lock().unwrap().clone();
        answer
            .filter(|_| request.body["model"] == "scripted")
            .unwrap_or_else(|| obey(request))
    });
    (rig, outage)
}

fn await_return(rig: &Rig) {
    until("the first model to be asked again", || {
        rig.ask("main", "again");
        last(rig).body["model"] == "scripted"
    });
}

#[test]
fn in_each_kind_of_outage_the_fallback_answers_until_the_first_model_is_back() {
    let (rig, outage) = with_fallback("");
    rig.shell("main", "echo plum");
    for answer in [
        Answer::error(529, "Overloaded"),
        Answer::error(401, "invalid x-api-key"),
        Answer::error(400, "Your credit balance is too low"),
        Answer::error(404, "model: scripted"),
        Answer::error_in_stream("Overloaded"),
        Answer::events(vec![json!({"type": "ping"})]),
        Answer::raw(200, json!("<html>Please sign in.</html>")),
        Answer::text("Never whole.").held(1, Arc::new(AtomicBool::new(false))),
    ] {
        *outage.lock().unwrap() = Some(answer);
        assert_eq!(rig.shell("main", "echo pear"), "pear");
        has(&history(&last(&rig)), "echo plum");
        assert_eq!(rig.json(&["turns"])[0]["model"], "spare-1");
        has(&rig.ok(&["status"]), "the model default is unavailable");

        *outage.lock().unwrap() = None;
        await_return(&rig);
        has(&history(&last(&rig)), "echo pear");
        assert_eq!(rig.status()["unavailable_models"], json!({}));
    }
    assert_eq!(archive(&rig), "");
    let requests = rig.model.requests();
    let mut to_spare = requests
        .iter()
        .filter(|request| request.body["model"] == "spare-1");
    assert!(
        to_spare.all(|request| request.header("authorization").is_none()
            && request.header("x-api-key").is_none())
    );
}

#[test]
fn a_model_that_asks_for_a_pause_is_left_alone_until_its_config_changes() {
    let (rig, outage) = with_fallback("");
    *outage.lock().unwrap() = Some(Answer::retry_after(429, 1200));
    for text in ["one", "two", "three"] {
        assert_eq!(rig.ask("main", text), format!("re: {text}"));
    }
    assert_eq!(rig.model.requests().len(), 4);
    rig.reconfigure(&format!(
        "[models.default]\nfallback = ['spare']\nmodel = 'other'\n{SPARE}{MAIN}"
    ));
    rig.ask("main", "four");
    assert_eq!(last(&rig).body["model"], "other");
}

#[test]
fn a_small_fallback_sees_the_newest_part_and_the_first_model_still_has_all() {
    let (rig, outage) = with_fallback("context_tokens = 8192");
    for count in 0..12 {
        rig.ask("main", &format!("number-{count} {}", "word ".repeat(400)));
    }
    *outage.lock().unwrap() = Some(Answer::error(401, "no"));
    assert_eq!(rig.ask("main", "plum"), "re: plum");
    assert!(last(&rig).body.to_string().len() < 8192 * 3);
    lacks(&history(&last(&rig)), "number-5 ");
    has(
        &rig.ask("main", &"word ".repeat(9000)),
        "more than the model can read",
    );

    *outage.lock().unwrap() = None;
    await_return(&rig);
    for part in ["number-5 ", "re: plum"] {
        has(&history(&last(&rig)), part);
    }
    assert_eq!(archive(&rig), "");
}

#[test]
fn a_key_that_is_missing_shows_in_status_and_the_fallback_answers() {
    let rig = Rig::start(&format!(
        "[models.default]\nkey.env = 'UNSET'\nfallback = ['spare']\n{SPARE}{MAIN}"
    ));
    has(&rig.ok(&["status"]), "the variable UNSET");
    assert_eq!(rig.ask("main", "hello"), "re: hello");
}

#[test]
fn when_every_model_fails_the_error_names_each() {
    let config = format!("[models.default]\nfallback = ['spare']\n{SPARE}{MAIN}");
    let answers = vec![Answer::error(401, "bad key"), Answer::error(402, "pay")];
    let rig = Rig::scripted(&config, answer_first(answers));
    let error = rig.fails(&["chat", "-m", "hello"]);
    has(
        &error,
        "default: the model's server answered 401: bad key; spare: ",
    );
}

#[test]
fn a_stream_that_goes_silent_times_out_and_is_asked_again() {
    for api in APIS {
        let silent = || Answer::text("Never whole.").held(1, Arc::new(AtomicBool::new(false)));
        let rig = Rig::scripted(
            &format!("{api}silence_timeout = '1s'\n{MAIN}"),
            answer_first(vec![silent(); 3]),
        );
        has(
            &rig.fails(&["chat", "-m", "one"]),
            "sent nothing for 1s (silence_timeout)",
        );
        assert_eq!(rig.ask("main", "two"), "re: two");
    }
}

#[test]
fn a_schedules_model_is_asked_only_for_that_schedule_and_in_the_same_conversation() {
    let schedule =
        "[schedules.look]\ngroup = 'main'\nevery = '100d'\nprompt = 'Look.'\nmodel = 'spare'";
    let rig = Rig::start(&format!("{SPARE}{HOME}{schedule}"));
    rig.ask("main", "plum");
    rig.ok(&["tasks", "run", "look"]);
    assert_eq!(rig.await_sent("home", 1), ["re: Look."]);
    assert_eq!(last(&rig).body["model"], "spare-1");
    has(&history(&last(&rig)), "re: plum");

    rig.settle();
    let request = json!({"model": "spare-1", "messages": []});
    assert_eq!(
        rig.socket("main", "/models/spare/chat/completions")
            .post(&request)
            .status,
        403
    );
    rig.ask("main", "pear");
    assert_eq!(last(&rig).body["model"], "scripted");
    has(&history(&last(&rig)), "re: Look.");
}

#[test]
fn effort_and_extra_reach_each_api() {
    let places = [
        "/output_config/effort",
        "/reasoning_effort",
        "/think",
        "/reasoning/effort",
    ];
    for (api, place) in APIS.into_iter().zip(places) {
        let keys = "effort = 'low'\nextra = { top_k = 20, options = { seed = 7 } }\n";
        let rig = Rig::start(&format!("{api}{keys}{MAIN}"));
        rig.ask("main", "hello");
        let body = last(&rig).body;
        assert_eq!(body.pointer(place), Some(&json!("low")), "{api}");
        assert_eq!(
            (&body["top_k"], &body["options"]["seed"]),
            (&json!(20), &json!(7))
        );
        assert_eq!(
            body["options"]["num_ctx"].is_number(),
            api.contains("ollama")
        );
    }
}

#[test]
fn the_proxy_meters_responses_and_lets_nothing_be_stored() {
    let rig = Rig::start(&format!("{}{MAIN}", APIS[3]));
    let proxy = rig.socket("main", "/models/default/responses");
    let mut request =
        json!({"model": "scripted", "stream": true, "input": [{"role": "user", "content": "x"}]});
    has(&proxy.post(&request).body, "response.completed");
    assert_eq!(last(&rig).body["store"], false);
    assert_eq!(rig.status()["groups"]["main"]["tokens_today"], 110);
    request["previous_response_id"] = "resp_1".into();
    assert_eq!(proxy.post(&request).status, 403);
    assert_eq!(rig.model.requests().len(), 1);
}
