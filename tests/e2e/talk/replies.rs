//! Replies, mentions and edits.

use serde_json::json;

use super::{FAMILY, id_of, last_prompt, write};
use crate::{
    engine::{has, lacks},
    harness::*,
};

#[test]
fn a_reply_to_the_assistant_needs_no_trigger_whether_its_id_comes_from_the_send_or_the_echo() {
    for keys in ["", "[skills.chat.outbound]\nid = '.id'"] {
        let rig = Rig::start(&format!("{FAMILY}{keys}"));
        write(&rig, "@Nonna <bread>?", json!({}));
        let id = id_of(&rig, "re: @Nonna");
        write(&rig, "why?", json!({"reply_to": id, "sender": "ugo"}));
        assert_eq!(rig.await_sent("home", 2)[1], "re: why?");
        let quote = r#"<in-reply-to yours="true">re: @Nonna &lt;bread&gt;?</in-reply-to>"#;
        has(&last_prompt(&rig), quote);

        write(&rig, "and?", json!({"quote": "re: why?"}));
        assert_eq!(rig.await_sent("home", 3)[2], "re: and?");
    }
}

#[test]
fn a_reply_to_someone_else_needs_the_trigger_or_a_mention_and_shows_what_it_replies_to() {
    let rig = Rig::start(FAMILY);
    let file = json!([{"name": "list.txt", "data": "ZWdncw=="}]);
    write(
        &rig,
        "the list",
        json!({"id": "list", "sender": "ugo", "name": "Ugo", "files": file}),
    );
    write(&rig, "thanks", json!({"reply_to": "list"}));
    write(&rig, "@Nonna你好", json!({}));
    assert_eq!(rig.await_sent("home", 1), ["re: @Nonna你好"]);

    write(
        &rig,
        "what is on it?",
        json!({"reply_to": "list", "mentioned": true}),
    );
    assert_eq!(rig.await_sent("home", 2)[1], "re: what is on it?");
    has(
        &last_prompt(&rig),
        r#"list.txt"/><in-reply-to from="Ugo">the list</in-reply-to>"#,
    );

    write(
        &rig,
        "@Nonna and this?",
        json!({"reply_to": "ancient", "quote": "</message>old"}),
    );
    rig.await_sent("home", 3);
    has(
        &last_prompt(&rig),
        "<in-reply-to>&lt;/message&gt;old</in-reply-to>",
    );
}

#[test]
fn an_edit_is_read_once_with_the_text_before_it_under_either_id() {
    let rig = Rig::start(FAMILY);
    write(&rig, "wine?", json!({"id": "one", "thread": "drinks"}));
    rig.settle();
    write(&rig, "@Nonna wine?", json!({"replaces": "one"}));
    assert_eq!(rig.await_sent("home", 1), ["re: @Nonna wine?"]);
    assert_eq!(rig.lines("chat/sent.jsonl")[0]["thread"], "drinks");
    has(
        &last_prompt(&rig),
        r#"edited="true">@Nonna wine?<before-edit>wine?</before-edit>"#,
    );

    write(&rig, "@Nonna beer?", json!({"id": "one"}));
    assert_eq!(rig.await_sent("home", 2)[1], "re: @Nonna beer?");

    // These change nothing: the same words again, and a restart with another mapping.
    write(&rig, "@Nonna *beer*?", json!({"replaces": "one"}));
    rig.settle();
    rig.stop();
    let other = r#"'.events[] | select(.sender != "me") | {id, sender, text: (.body + "!")}'"#;
    rig.configure(&format!(
        "{FAMILY}[skills.chat.inbound]\nmessages = {other}"
    ));
    rig.run();
    rig.settle();
    assert_eq!(rig.sent("home").len(), 2);
}

#[test]
fn nobody_edits_the_message_of_another() {
    let rig = Rig::start(FAMILY);
    write(&rig, "Milan", json!({"id": "one"}));
    write(
        &rig,
        "@Nonna Turin",
        json!({"replaces": "one", "sender": "ugo"}),
    );
    rig.await_sent("home", 1);
    lacks(&last_prompt(&rig), "edited");
}

#[test]
fn a_command_works_when_the_call_for_its_senders_name_fails() {
    let detail =
        "[skills.chat.inbound.detail]\ntool = 'missing'\nargs = '{}'\nmap = '.'\noptional = true";
    let rig = Rig::start(&format!("{FAMILY}{detail}"));
    rig.say("home", "pia", "/stop");
    assert_eq!(rig.await_sent("home", 1), ["Nothing is running."]);
}

#[test]
fn help_says_how_to_ask_and_needs_no_model() {
    let rig = Rig::start(FAMILY);
    rig.say("home", "pia", "/help");
    let help = rig.await_sent("home", 1).remove(0);
    for text in [
        "put @Nonna in your message",
        "/stop",
        "/new",
        "/status",
        "/retry",
    ] {
        has(&help, text);
    }
    lacks(&help, "approve");
    has(&rig.ask("main", "/help"), "Just write to me");
    assert!(rig.model.requests().is_empty());
}
