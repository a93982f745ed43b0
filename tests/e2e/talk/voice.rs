//! Voice notes, with a scripted transcription server.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{FAMILY, last_prompt, write};
use crate::{
    engine::{has, lacks},
    harness::*,
    media::samples::pdf,
};

const STT_KEY: &str = "stt-made-up-0123456789";

/// tests/servers/transcriber.py, in the rig's directory `stt`.
pub struct Transcriber {
    child: Child,
    /// The table that leads to it.
    pub config: String,
}

impl Transcriber {
    pub fn start(rig: &Rig) -> Self {
        rig.write(
            "servers/transcriber.py",
            include_str!("../../servers/transcriber.py"),
        );
        rig.write("stt/key", STT_KEY);
        let mut child = Command::new("python3")
            .args(["-B", "../servers/transcriber.py"])
            .current_dir(rig.path("stt"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut port = String::new();
        BufReader::new(child.stdout.take().unwrap())
            .read_line(&mut port)
            .unwrap();
        let config = format!(
            "[transcription]\nurl = 'http://127.0.0.1:{}/v1'\nmodel = 'whisper'\nkey.file = 'stt/key'\n",
            port.trim()
        );
        Self { child, config }
    }
}

impl Drop for Transcriber {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A file that starts like Opus in Ogg, and in which the scripted server hears `words`.
pub fn recording(words: &str) -> Vec<u8> {
    [b"OggS".as_slice(), &[0; 24], b"OpusHead", words.as_bytes()].concat()
}

fn note(words: &str) -> Value {
    json!({"files": [{"name": "PTT.opus", "data": STANDARD.encode(recording(words))}]})
}

fn listening(groups: &str, more_keys: &str) -> (Rig, Transcriber) {
    let rig = Rig::new(script::obey);
    let server = Transcriber::start(&rig);
    rig.configure(&format!("{groups}{}{more_keys}", server.config));
    rig.run();
    (rig, server)
}

#[test]
fn a_note_arrives_as_spoken_text_counts_a_spoken_trigger_and_is_metered() {
    let (rig, _server) = listening(FAMILY, "price = 0.01\nextra.language = 'it'");
    write(&rig, "", note("SAY:We need <eggs>."));
    write(&rig, "", note("SAY:Nona, what do we need?"));
    assert_eq!(rig.await_sent("home", 1), ["re: Nona, what do we need?"]);
    has(
        &last_prompt(&rig),
        r#"spoken="true" context="true">We need &lt;eggs&gt;.<file"#,
    );
    assert_eq!(
        rig.lines("stt/heard.jsonl")[0],
        json!({"name": "note.ogg", "fields": ["file", "language", "model", "prompt"], "prompt": "Nonna"})
    );

    let usage = rig.json(&["usage", "--by", "model"]);
    let row = &usage["rows"][1];
    assert_eq!(
        json!([row["key"], row["calls"], row["cost"]]),
        json!(["whisper", 2, 0.01])
    );
    has(
        &rig.ok(&["explain", "main"]),
        "sends voice notes to the model whisper",
    );
    lacks(&rig.shell("main", "env; cat /proc/1/environ"), STT_KEY);
}

#[test]
fn a_hint_that_the_server_repeats_for_silence_starts_no_turn() {
    let (rig, _server) = listening(&format!("{FAMILY}trigger = '@Zia'\n"), "");
    let silence = STANDARD.encode(b"RIFF\x24\0\0\0WAVEfmt ");
    write(
        &rig,
        "",
        json!({"files": [{"name": "note.wav", "data": silence}]}),
    );
    has(&rig.await_sent("home", 1)[0], "could not make out");
    rig.settle();
    assert!(rig.model.requests().is_empty());
}

#[test]
fn the_trigger_is_the_hint_unless_the_config_has_one_or_the_server_refuses_it() {
    let group = format!("{FAMILY}trigger = '@Zia'\n");
    for (keys, is_refused, expected) in [
        ("", false, json!("Zia")),
        ("extra.prompt = 'Pia, Ugo'", false, json!("Pia, Ugo")),
        ("", true, Value::Null),
    ] {
        let (rig, _server) = listening(&group, keys);
        if is_refused {
            rig.write("stt/no-prompts", "");
        }
        write(&rig, "", note("SAY:Zia, hello"));
        assert_eq!(rig.await_sent("home", 1), ["re: Zia, hello"]);
        assert_eq!(rig.lines("stt/heard.jsonl")[0]["prompt"], expected);
    }
}

#[test]
fn a_transcript_is_never_a_command_and_a_stranger_is_not_transcribed() {
    let (rig, _server) = listening(&format!("{HOME}senders = ['chat:pia']\n"), "");
    let mut from_stranger = note("SAY:hello");
    from_stranger["sender"] = "ugo".into();
    write(&rig, "", from_stranger);
    write(&rig, "", note("SAY:/new"));
    assert_eq!(rig.await_sent("home", 1), ["re: /new"]);
    has(&last_prompt(&rig), "<voice-note-not-transcribed/>");
    assert_eq!(rig.lines("stt/heard.jsonl").len(), 1);
}

#[test]
fn with_no_server_the_sender_is_told_and_a_chat_that_may_not_mean_the_assistant_only_once() {
    let rig = Rig::start(&format!("{HOME}[groups.family]\nchats = ['chat:family']"));
    for _ in 0..2 {
        write(&rig, "", note("SAY:hello"));
        let mut in_family = note("SAY:hello");
        in_family["room"] = "family".into();
        write(&rig, "", in_family);
    }
    rig.await_sent("home", 2);
    rig.settle();
    has(&rig.sent("home")[1], "no transcription is set up");
    assert_eq!(rig.sent("family"), rig.sent("home")[..1]);
    assert!(rig.model.requests().is_empty());
}

#[test]
fn a_note_waits_out_an_outage_and_a_crash_while_typed_messages_are_answered() {
    let (rig, _server) = listening(HOME, "");
    rig.write("stt/down", "");
    write(&rig, "", note("SAY:Remind me of my pills."));
    rig.await_polls();
    write(&rig, "are you there?", json!({}));
    let sent = rig.await_sent("home", 2);
    has(&sent[0], "I cannot listen to voice notes just now");
    assert_eq!(sent[1], "re: are you there?");
    let waiting = rig.json(&["queue"]);
    has(&waiting.to_string(), "answered 503");
    has(
        &String::from_utf8_lossy(&rig.cli(&["status"]).stdout),
        "a voice note waits in chat:home",
    );

    rig.kill();
    rig.remove("stt/down");
    rig.run();
    rig.await_sent("home", 3);
    rig.settle();
    assert_eq!(rig.sent("home")[2..], ["re: Remind me of my pills."]);
    has(&last_prompt(&rig), "<delayed>");
}

#[test]
fn a_wrong_key_or_model_is_not_the_notes_fault_and_an_operator_can_drop_it() {
    let (rig, server) = listening(HOME, "");
    rig.write("stt/key", "stt-wrong-0123456789");
    rig.ok(&["reload"]);
    write(&rig, "", note("SAY:one"));
    rig.await_sent("home", 1);
    has(&rig.fails(&["check", "--live"]), "refuses the key");

    rig.write("stt/key", STT_KEY);
    rig.reconfigure(&format!(
        "{HOME}{}",
        server.config.replace("whisper", "wisper")
    ));
    write(&rig, "", note("SAY:two"));
    let waiting = wait("both notes to wait", || {
        Some(rig.json(&["queue"])).filter(|it| it[1].is_object())
    });
    rig.ok(&["queue", "drop", waiting[0]["id"].as_str().unwrap()]);
    rig.reconfigure(&format!("{HOME}{}", server.config));
    rig.await_sent("home", 2);
    rig.settle();
    assert_eq!(rig.sent("home")[1..], ["re: two"]);
}

#[test]
fn a_damaged_or_silent_note_is_given_up_at_once_and_its_sender_is_told() {
    let (rig, _server) = listening(HOME, "");
    write(&rig, "", note("static"));
    write(&rig, "", note("SAY:"));
    for text in rig.await_sent("home", 2) {
        has(&text, "I could not make out that voice note");
    }
    has(
        &json!(rig.audit("error")).to_string(),
        "could not be decoded",
    );
}

#[test]
fn an_assert_counts_the_server_as_a_model_that_sees_the_groups_words() {
    let rig = Rig::new(script::obey);
    let config = "transcription = { url = 'http://127.0.0.1:1/v1', model = 'whisper' }
        asserts.local.never.models_other_than = ['default']\n[groups.main]\n";
    rig.configure(config);
    has(
        &rig.fails(&["check"]),
        "sends its voice notes to the model `transcription`",
    );
    rig.configure(&format!(
        "{config}transcribe = false\n[registration]\ntranscribe = false"
    ));
    rig.ok(&["check"]);
    rig.configure(&config.replace("'default'", "'default', 'transcription'"));
    rig.ok(&["check"]);
}

#[test]
fn chat_takes_files() {
    let (rig, _server) = listening("[groups.main]\n", "");
    rig.write("note.ogg", recording("SAY:What is the total?"));
    rig.write("my bill.pdf", pdf("Total 42"));
    let reply = rig.ok(&["chat", "-f", "note.ogg", "--file", "my bill.pdf"]);
    assert_eq!(reply.trim(), "re: What is the total?");
    has(&last_prompt(&rig), "Total 42");

    has(
        &rig.fails(&["chat", "-m", "look", "-f", "missing.jpg"]),
        "cannot send missing.jpg",
    );
    rig.write("stt/down", "");
    has(
        &rig.fails(&["chat", "-f", "note.ogg"]),
        "note.ogg cannot be transcribed",
    );
}
