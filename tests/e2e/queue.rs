//! `queue`, `/retry`, and what `status` and the next `chat` show of failures and missed replies.

use std::{
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::{Value, json};

use crate::harness::*;

const TWO_CHATS: &str = "[groups.main]\nchats = ['chat:home', 'chat:work']\ntrigger = false\n";

fn queue(rig: &Rig) -> Vec<Value> {
    rig.json(&["queue"]).as_array().unwrap().clone()
}

fn await_item(rig: &Rig, holds: impl Fn(&Value) -> bool) -> Value {
    wait("an item", || queue(rig).into_iter().find(&holds))
}

fn id(item: &Value) -> &str {
    item["id"].as_str().unwrap()
}

/// Stores a message as if its turns had failed.
fn set_message_aside(rig: &Rig, chat: &str, body: &str) {
    rig.sql(&format!(
        "INSERT INTO inbox (grp, chat, kind, sender, time, body, received, handled, outcome, error)
         VALUES ('main', '{chat}', 'turn', 'pia', 1, '{body}', 1, 1, 'set aside', 'it failed')"
    ));
}

#[test]
fn a_refused_reply_is_set_aside_with_its_file_and_can_be_sent_later() {
    let rig = Rig::start(&format!(
        "{HOME}[skills.chat.outbound.file]\ntool = 'post'\nok = '.success'
        args = '{{room: $chat, body: $text, path: $path}}'"
    ));
    rig.shell("main", "echo flour > list.txt");
    rig.write("chat/refuse", "forbidden");
    rig.say(
        "home",
        "pia",
        r#"call: send_file {"path": "list.txt", "caption": "forbidden"}"#,
    );
    until("the failure", || !rig.lines("chat/failed.jsonl").is_empty());
    rig.sql("UPDATE outbox SET attempts = 5 WHERE file NOT NULL");
    let sent = rig.await_sent("home", 2);
    assert!(sent[0].contains("/retry") && !sent[0].contains("service"));
    let item = await_item(&rig, |item| item["state"] == "set aside");
    assert_eq!(item["text"], "forbidden");
    let fix = format!("nonnaclaw queue retry {}", id(&item));
    assert!(rig.ok(&["status"]).contains(&fix));

    // Neither retention nor the pruning of copies takes it.
    rig.stop();
    rig.sql("UPDATE outbox SET created = 1");
    let outgoing = rig.path("state/skills/chat/outgoing");
    std::fs::create_dir(outgoing.join("file-orphan")).unwrap();
    for copy in std::fs::read_dir(&outgoing).unwrap() {
        let copy = std::fs::File::open(copy.unwrap().path()).unwrap();
        copy.set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    assert_eq!(queue(&rig)[0]["id"], item["id"]);
    rig.run();
    until("the pruning", || !outgoing.join("file-orphan").exists());

    rig.remove("chat/refuse");
    rig.ok(&["queue", "retry", id(&item)]);
    assert_eq!(rig.await_sent("home", 3)[2], "forbidden");
    assert_eq!(rig.lines("chat/sent.jsonl")[2]["content"], "flour\n");
    rig.settle();
    assert!(!rig.ok(&["status"]).contains("set aside"));
}

#[test]
fn a_retried_message_runs_in_the_chats_new_group_and_repeats_no_effect() {
    let is_refusing = Arc::new(AtomicBool::new(true));
    let rig = Rig::scripted(HOME, {
        let is_refusing = is_refusing.clone();
        move |request| match request.results().is_empty() {
            true => Answer::tool("send_message", json!({"text": "paid"})),
            false if is_refusing.load(Ordering::SeqCst) => Answer::error(400, "not acceptable"),
            false => Answer::text("done"),
        }
    });
    rig.say("home", "pia", "pay");
    let item = await_item(&rig, |item| item["state"] == "set aside");
    assert_eq!([&item["chat"], &item["text"]], ["chat:home", "pay"]);
    assert!(item["cause"].to_string().contains("not acceptable"));
    is_refusing.store(false, Ordering::SeqCst);

    let retry = ["queue", "retry", id(&item)];
    rig.reconfigure("[groups.main]\nchats = ['chat:work']");
    assert!(rig.fails(&retry).contains("no group has its chat"));
    let moved = "[groups.main]\n[groups.other]\nchats = ['chat:home']\n";
    rig.reconfigure(&format!("{moved}senders = ['chat:ugo']"));
    assert!(rig.fails(&retry).contains("may not start a turn"));
    rig.reconfigure(moved);
    rig.ok(&retry);
    until("the answer", || rig.sent("home").contains(&"done".into()));
    let sent = rig.sent("home");
    assert_eq!(sent.iter().filter(|text| *text == "paid").count(), 1);
    assert_eq!(rig.json(&["turns"])[0]["group"], "other");
    assert!(!rig.ok(&["status"]).contains("not acceptable"));
}

#[test]
fn retry_ends_the_wait_for_a_model() {
    let is_limited = AtomicBool::new(true);
    let rig = Rig::scripted(HOME, move |request| {
        match is_limited.swap(false, Ordering::SeqCst) {
            true => Answer::retry_after(429, 1200),
            false => script::obey(request),
        }
    });
    rig.say("home", "pia", "hello");
    let item = await_item(&rig, |item| item["cause"].is_string());
    assert_eq!(item["state"], "waiting");
    rig.ok(&["queue", "retry", id(&item)]);
    until("the answer", || {
        rig.sent("home").contains(&"re: hello".into())
    });
}

#[test]
fn a_reply_that_retry_brings_back_is_its_only_answer() {
    let rig = Rig::start(TWO_CHATS);
    rig.sql(
        "INSERT INTO outbox (chat, text, created, outcome, error)
         VALUES ('chat:home', 'wine', 1, 'set aside', 'refused')",
    );
    rig.say("home", "pia", "/retry");
    rig.await_sent("home", 1);
    rig.settle();
    assert_eq!(rig.sent("home"), ["wine"]);
}

#[test]
fn retry_in_a_chat_brings_back_only_that_chats_items_and_only_for_allowed_senders() {
    let rig = Rig::start(&format!("{TWO_CHATS}senders = ['chat:pia']"));
    set_message_aside(&rig, "chat:home", r#"{"text": "bread"}"#);
    set_message_aside(&rig, "chat:work", r#"{"text": "report"}"#);
    rig.sql(
        "INSERT INTO outbox (chat, text, created, outcome, error)
         VALUES ('chat:home', 'wine', 1, 'set aside', 'refused')",
    );
    rig.say("home", "ugo", "/retry");
    rig.settle();
    assert_eq!(queue(&rig).len(), 3);

    rig.say("home", "pia", "/retry");
    let sent = rig.await_sent("home", 3);
    assert_eq!(sent, ["wine", "I am trying those 2 again.", "re: bread"]);
    rig.settle();
    let left = queue(&rig);
    assert_eq!(left.len(), 1);
    assert_eq!(left[0]["text"], "report");
}

#[test]
fn drop_leaves_a_running_turn_alone_and_changes_nothing_for_an_unknown_id() {
    let rig = Rig::start(HOME);
    rig.say("home", "pia", script::WAIT);
    script::await_waiting(&rig, "main");
    rig.post(&[json!({"room": "home", "sender": "pia", "thread": "other", "body": "never mind"})]);
    let waiting = await_item(&rig, |item| item["text"] == "never mind");
    let error = rig.fails(&["queue", "drop", id(&waiting), "out-99"]);
    assert!(error.contains("out-99 is not in the queue"));
    assert_eq!(queue(&rig).len(), 2);
    for wrong_usage in [&["queue", "drop"][..], &["queue", "retry", "7"]] {
        assert_eq!(rig.cli(wrong_usage).status.code(), Some(2));
    }

    let printed = rig.fails(&["queue", "drop", "--all", "--include-waiting"]);
    assert!(printed.contains(&format!("{} was dropped", id(&waiting))));
    assert!(printed.contains("a turn is answering it now"));
    script::release(&rig, "main");
    rig.settle();
    assert_eq!(rig.sent("home"), ["released"]);
}

#[test]
fn drop_all_keeps_what_only_waits() {
    let rig = Rig::start(HOME);
    rig.write("chat/fail", "");
    rig.say("home", "pia", "hello");
    let reply = await_item(&rig, |item| item["text"] == "re: hello");
    set_message_aside(&rig, "chat:home", r#"{"text": "bread"}"#);
    let message = await_item(&rig, |item| item["text"] == "bread");

    let output = rig.cli(&["queue", "drop", "--all"]);
    assert!(output.status.success());
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(printed, format!("{} was dropped.\n", id(&message)));
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(notes.contains("--include-waiting"), "{notes}");
    assert_eq!(
        rig.ok(&["queue", "drop", "--all"]),
        "Nothing was dropped.\n"
    );

    let left = queue(&rig);
    assert_eq!(Vec::from_iter(left.iter().map(id)), [id(&reply)]);
}

#[test]
fn a_correction_that_a_turn_has_been_sent_cannot_be_dropped() {
    let rig = Rig::start(HOME);
    rig.say("home", "pia", script::WAIT);
    script::await_waiting(&rig, "main");
    rig.say("home", "pia", "never mind");
    let waiting = await_item(&rig, |item| item["text"] == "never mind");
    rig.await_polls();
    assert!(
        rig.fails(&["queue", "drop", id(&waiting)])
            .contains("a turn is answering it now")
    );
    // The model never reads it, so it gets a turn of its own, which knows of no earlier try.
    rig.say("home", "pia", "/stop");
    assert_eq!(rig.await_sent("home", 2), ["Stopped.", "re: never mind"]);
    assert!(!rig.model.requests()[1].prompt().contains("<interrupted>"));
}

#[test]
fn rows_that_cannot_be_read_stop_nothing_and_can_be_dropped() {
    let rig = Rig::start(HOME);
    set_message_aside(&rig, "no chat", "{broken");
    rig.sql(
        "INSERT INTO outbox (chat, text, created) VALUES ('chat:home', CAST(x'ff' AS TEXT), 1)",
    );
    rig.say("home", "pia", "hello");
    assert_eq!(rig.await_sent("home", 1), ["re: hello"]);
    rig.settle();
    let items = queue(&rig);
    assert_eq!(
        [&items[0]["text"], &items[1]["text"]],
        ["{broken", "\u{fffd}"]
    );
    assert!(rig.ok(&["status"]).contains("cannot be read"));
    let error = rig.fails(&["queue", "retry", id(&items[0])]);
    assert!(error.contains("can only be dropped"));

    rig.ok(&["queue", "drop", "--all"]);
    assert!(queue(&rig).is_empty());
    assert!(!rig.ok(&["status"]).contains("set aside"));
}

#[test]
fn status_leaves_out_an_error_that_a_terminal_has_shown() {
    let rig = Rig::scripted(HOME, |_| Answer::error(400, "not acceptable"));
    assert!(rig.fails(&["chat", "-m", "hi"]).contains("not acceptable"));
    assert!(!rig.ok(&["status"]).contains("not acceptable"));
    assert_eq!(queue(&rig)[0]["state"], "set aside");
}

#[test]
fn the_reply_to_a_terminal_that_left_is_shown_once_at_its_groups_next_chat() {
    let rig = Rig::start("[groups.main]\n[groups.main-two]");
    let mut chat = rig.command(&["chat", "-g", "main", "-m", script::WAIT]);
    let mut chat = chat.stderr(Stdio::null()).spawn().unwrap();
    script::await_waiting(&rig, "main");
    chat.kill().unwrap();
    chat.wait().unwrap();
    script::release(&rig, "main");
    await_item(&rig, |item| item["text"] == "released");

    // A `chat` with no input ends at once, and must not take the reply with it.
    rig.ok(&["chat", "-g", "main"]);
    for (group, is_shown) in [("main-two", false), ("main", true), ("main", false)] {
        let output = rig.cli(&["chat", "-g", group, "-m", "hello"]);
        assert_eq!(output.stdout, b"re: hello\n");
        let notes = String::from_utf8(output.stderr).unwrap();
        assert_eq!(notes.contains("released"), is_shown, "{notes}");
    }
}
