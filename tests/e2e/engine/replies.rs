//! What the model wrote reaches the chat: all that was for the user, once, and nothing else.

use serde_json::json;

use super::{APIS, MAIN, answer_first, has, history, lacks, last};
use crate::harness::{Answer, HOME, Rig};

const NO_ANSWER: &str = "The model gave no answer. Please ask again.";

fn beside_a_call(text: &str) -> Answer {
    Answer::text(text).and_tool("bash", json!({"command": "true"}))
}

/// What reaches the chat for one message, and how many requests that took.
fn sent_for(answers: Vec<Answer>) -> (Vec<String>, usize) {
    let rig = Rig::scripted(HOME, answer_first(answers));
    rig.say("home", "pia", "go");
    rig.await_sent("home", 1);
    rig.settle();
    (rig.sent("home"), rig.model.requests().len())
}

#[test]
fn on_each_api_text_beside_a_call_is_sent_and_reasoning_is_not() {
    for api in APIS {
        let answers = vec![
            Answer::reasoning("They want bread.")
                .and_text("Flour, water.")
                .and_tool("bash", json!({"command": "true"})),
            Answer::reasoning("It is saved.").and_text("Saved."),
            Answer::text("Two and two</think>Four."),
            Answer::reasoning("Only thoughts."),
            Answer::text("<think>Again</think>The tag `<internal>` hides notes. More."),
        ];
        let rig = Rig::scripted(&format!("{api}{MAIN}"), answer_first(answers));
        assert_eq!(rig.ask("main", "bread"), "Flour, water.\n\nSaved.");
        assert_eq!(rig.ask("main", "sum"), "Four.");
        assert_eq!(
            rig.ask("main", "tag"),
            "The tag `<internal>` hides notes. More."
        );
        lacks(&history(&last(&rig)), "Only thoughts");
    }
}

#[test]
fn an_empty_answer_gets_one_more_try_and_then_a_notice() {
    let empty = || Answer::text(" ");
    assert_eq!(
        sent_for(vec![empty(), Answer::reasoning("Hm.")]),
        (vec![NO_ANSWER.into()], 2)
    );
    let (sent, requests) = sent_for(vec![
        beside_a_call("Flour."),
        empty(),
        Answer::text("Saved."),
    ]);
    assert_eq!((sent, requests), (vec!["Flour.\n\nSaved.".into()], 3));
}

#[test]
fn what_send_message_has_sent_is_not_sent_again() {
    let send = |text: &str| Answer::tool("send_message", json!({"text": text}));
    assert_eq!(
        sent_for(vec![send("Rye."), Answer::text("Rye.")]).0,
        ["Rye."]
    );
    assert_eq!(
        sent_for(vec![
            send("Rye.").and_text("Rye."),
            Answer::text("Rye.\n\nMore?")
        ])
        .0,
        ["Rye.", "More?"]
    );
    assert_eq!(
        sent_for(vec![send("Rye."), Answer::text("")]),
        (vec!["Rye.".into()], 2)
    );
}

#[test]
fn what_was_sent_elsewhere_or_was_refused_is_still_the_reply() {
    let send = |chat: &str| Answer::tool("send_message", json!({"text": "Rye.", "chat": chat}));
    let answers = vec![
        send("chat:other"),
        send("chat:nowhere"),
        Answer::text("Rye."),
    ];
    let rig = Rig::scripted(
        "[groups.main]\nchats = ['chat:home', 'chat:other']\ntrigger = false",
        answer_first(answers),
    );
    rig.say("home", "pia", "go");
    assert_eq!(rig.await_sent("home", 1), ["Rye."]);
    assert_eq!(rig.sent("other"), ["Rye."]);
}

#[test]
fn a_stream_that_breaks_and_is_asked_again_is_sent_once() {
    for api in APIS {
        let answers = vec![Answer::error_in_stream("Overloaded"), Answer::cut()];
        let rig = Rig::scripted(&format!("{api}{MAIN}"), answer_first(answers));
        assert_eq!(rig.ask("main", "hello"), "re: hello");
    }
}

#[test]
fn a_scheduled_run_that_ends_in_silence_sends_nothing() {
    let answers = vec![
        beside_a_call("Let me look."),
        Answer::text("<internal>Nothing new.</internal>"),
        beside_a_call("Let me look."),
        Answer::text(""),
        Answer::text(""),
    ];
    let schedule = "[schedules.look]\ngroup = 'main'\nevery = '100d'\nprompt = 'Look.'";
    let rig = Rig::scripted(&format!("{HOME}{schedule}"), answer_first(answers));
    for _ in 0..2 {
        rig.ok(&["tasks", "run", "look"]);
        rig.settle();
    }
    assert_eq!(rig.model.requests().len(), 5);
    assert_eq!(rig.sent("home"), [""; 0]);
}

#[test]
fn an_answer_that_reaches_the_output_limit_is_sent_with_a_notice() {
    let (sent, _) = sent_for(vec![Answer::text("Flour, wa").stop_reason_length()]);
    assert_eq!(sent[0], "Flour, wa");
    has(&sent[1], "cut off");
}

#[test]
fn an_answer_that_a_servers_own_low_limit_cut_off_is_asked_for_again() {
    let rig = Rig::scripted(&format!("{}{MAIN}", APIS[1]), |request| {
        match request.body.get("max_tokens") {
            Some(_) => Answer::text("Flour, water."),
            None => Answer::text("Flour, wa").stop_reason_length(),
        }
    });
    for _ in 0..2 {
        assert_eq!(rig.ask("main", "bread"), "Flour, water.");
    }
    assert_eq!(rig.model.requests().len(), 3);
}

#[test]
fn reasoning_stays_out_of_send_message_and_of_an_answer_that_was_cut_before_its_mark() {
    let cut = || Answer::text("More thoughts, cut o").stop_reason_length();
    let send = Answer::tool("send_message", json!({"text": "<think>Hm.</think>Hi."}));
    let answers = vec![send, Answer::text("Thoughts</think>Four."), cut(), cut()];
    let rig = Rig::scripted(MAIN, answer_first(answers));
    assert_eq!(rig.ask("main", "one"), "Hi.\nFour.");
    lacks(&rig.ask("main", "two"), "thoughts");
}
