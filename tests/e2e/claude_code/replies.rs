//! What of the model's text reaches the user.

use std::sync::Mutex;

use serde_json::json;

use super::config;
use crate::{
    engine::has,
    harness::{Answer, Rig, until},
};

/// The model gives these answers, and then only empty ones.
fn answering(keys: &str, answers: Vec<Answer>) -> Rig {
    let answers = Mutex::new(answers.into_iter());
    Rig::scripted(&config(keys), move |_| {
        let next = answers.lock().unwrap().next();
        next.unwrap_or_else(|| Answer::text(""))
    })
}

fn beside_a_call(text: &str) -> Answer {
    Answer::text(text).and_tool("Bash", json!({"command": "true"}))
}

#[test]
fn the_reply_has_each_text_once_and_no_reasoning_or_unfinished_text() {
    // Claude Code keeps a block that was whole before the error. This model writes it again.
    let mut broken = Answer::error_in_stream("Overloaded");
    broken.text = "Flour and eggs.".into();
    let answers = vec![
        broken,
        beside_a_call("Flour and eggs."),
        Answer::cut(),
        Answer::reasoning("Hmm.").and_text("<think>Well.</think>Flour and eggs.\n\nSaved."),
    ];
    let rig = answering("", answers);
    assert_eq!(rig.ask("main", "go"), "Flour and eggs.\n\nSaved.");
}

#[test]
fn an_empty_answer_gets_one_more_try_and_then_a_notice() {
    let rig = answering("", vec![Answer::reasoning("Hmm."), Answer::text("Four.")]);
    assert_eq!(rig.ask("main", "go"), "Four.");
    has(&rig.ask("main", "again"), "gave no answer");
    assert_eq!(rig.model.requests().len(), 4);
}

#[test]
fn silence_after_a_sent_message_needs_no_notice() {
    let send = Answer::tool("mcp__nonnaclaw__send_message", json!({"text": "Sent."}));
    assert_eq!(answering("", vec![send]).ask("main", "go"), "Sent.");
}

#[test]
fn a_scheduled_run_that_ends_in_silence_sends_nothing() {
    let keys =
        "chats = ['chat:home']\n[schedules.look]\ngroup = 'main'\nevery = '100d'\nprompt = 'look'";
    let rig = answering(keys, vec![beside_a_call("Let me look.")]);
    rig.ok(&["tasks", "run", "look"]);
    until("both empty answers", || rig.model.requests().len() == 3);
    rig.settle();
    assert_eq!(rig.sent("home"), [] as [&str; 0]);
}

#[test]
fn an_answer_that_stays_cut_off_is_kept_with_a_notice() {
    let rig = Rig::scripted(&config(""), |_| Answer::text("Flour").stop_reason_length());
    let reply = rig.ask("main", "go");
    assert_eq!(reply.matches("Flour").count(), 1, "{reply}");
    has(&reply, "cut off");
}
