//! A conversation as a household has it, on the real Synapse.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde_json::{Value, json};

use super::{Launcher, log_in_to_matrix, matrix_skill};
use crate::{
    engine::{has, history, last},
    harness::{script::*, *},
    media::samples::{pdf, phone_photo},
    talk::voice::{Transcriber, recording},
};

const BOOKED: &str = "Turin is booked, and the train leaves at nine.";

/// Books a train, writing slowly until `may_finish` is set. It obeys anything else.
fn assistant(request: &Request, may_finish: &Arc<AtomicBool>) -> Answer {
    let run = |command: &str| json!({"command": command});
    let asked = asked(request).concat();
    if asked.contains("book Milan") {
        let look_up = WAIT.strip_prefix("run: ").unwrap();
        return Answer::tool("bash", run(look_up)).and_tool("bash", run("echo Milan >> bookings"));
    }
    if !request.prompt().contains("I meant Turin") {
        return obey(request);
    }
    if request.results().is_empty() {
        return Answer::tool("bash", run("echo Turin >> bookings"));
    }
    Answer::text(BOOKED).held(5, may_finish.clone())
}

struct Room(Launcher);

impl Room {
    /// Pia writes. `relation` is the message's `m.relates_to`. Returns its id.
    fn say(&mut self, body: &str, relation: Option<Value>) -> Value {
        let mut content = json!({"msgtype": "m.text", "body": body});
        if let Some(relation) = relation {
            content["m.relates_to"] = relation;
        }
        self.0.ask(json!({"post": content}))
    }

    fn upload(&mut self, rig: &Rig, kind: &str, name: &str, caption: Option<&str>, bytes: Vec<u8>) {
        rig.write(name, bytes);
        let mime = mime_guess::from_path(name)
            .first_or_octet_stream()
            .to_string();
        let body = caption.unwrap_or(name);
        let content =
            json!({"msgtype": kind, "body": body, "filename": name, "info": {"mimetype": mime}});
        self.0
            .ask(json!({"post": content, "upload": rig.path(name)}));
    }

    fn look(&mut self) -> Value {
        self.0.ask(json!({"room": true}))
    }

    /// Nonna's messages, each with the text of its last edit.
    fn messages(&mut self) -> Vec<Value> {
        let mut messages: Vec<Value> = Vec::new();
        for event in self.look()["events"].as_array().unwrap() {
            let relation = &event["m.relates_to"];
            let edited = messages
                .iter_mut()
                .find(|it| it["id"] == relation["event_id"]);
            match edited.filter(|_| relation["rel_type"] == "m.replace") {
                Some(edited) => edited["body"] = event["m.new_content"]["body"].clone(),
                None => messages.push(event.clone()),
            }
        }
        messages
    }

    #[track_caller]
    fn await_message(&mut self, start: &str) -> Value {
        let is_it = |message: &Value| message["body"].as_str().unwrap().starts_with(start);
        wait(start, || self.messages().into_iter().find(is_it))
    }
}

/// With `WHISPER` as the table `[transcription]` and `VOICE_NOTE` as the path of a recording of
/// "Nonna, what time is it?", this uses a real transcription server.
#[test]
fn it_shows_life_takes_a_correction_keeps_threads_apart_and_sees_reads_and_hears() {
    let (synapse, place) = Launcher::start("synapse", "homeserver.py");
    let mut room = Room(synapse);
    let may_finish = Arc::new(AtomicBool::new(false));
    let flag = may_finish.clone();
    let rig = Rig::new(move |request| assistant(request, &flag));
    let scripted = Transcriber::start(&rig);
    let transcription = std::env::var("WHISPER").unwrap_or(scripted.config.clone());
    rig.configure(&format!(
        "{}outbound.edit = {{ after = '2s', every = '500ms' }}\n[groups.main]\nchats = ['matrix:{}']\n{transcription}",
        matrix_skill(&place),
        place["room"].as_str().unwrap()
    ));
    log_in_to_matrix(&rig, &place);
    rig.run();

    // A receipt, a correction in mid-turn, and a growing answer.
    let request = room.say("@Nonna book Milan", None);
    until("a receipt", || room.look()["read"] == json!([request]));
    await_waiting(&rig, "main");
    let correction = room.say("@Nonna wait, I meant Turin", None);
    until("its receipt", || room.look()["read"] == json!([correction]));
    release(&rig, "main");
    let draft = room.await_message("Turin is booked, and");
    has(draft["body"].as_str().unwrap(), "Working on it");
    may_finish.store(true, Ordering::Relaxed);
    assert_eq!(room.await_message(BOOKED)["id"], draft["id"]);
    assert_eq!(rig.read("state/groups/main/bookings"), "Turin\n");

    // A reply with no trigger.
    room.say(
        "From where?",
        Some(json!({"m.in_reply_to": {"event_id": draft["id"]}})),
    );
    room.await_message("re: From where?");
    has(
        &last(&rig).prompt(),
        &format!(r#"<in-reply-to yours="true">{BOOKED}<"#),
    );
    has(&last(&rig).prompt(), r#"<message sender="@pia:"#);
    has(&history(&last(&rig)), r#"name=\"pia\""#);

    // Two threads, which are read in one poll.
    rig.stop();
    let roots = ["Drinks", "Food"].map(|topic| room.say(topic, None));
    for (root, question) in roots.iter().zip(["@Nonna wine?", "@Nonna bread?"]) {
        room.say(
            question,
            Some(json!({"rel_type": "m.thread", "event_id": root})),
        );
    }
    rig.run();
    for (root, answer) in roots.iter().zip(["re: @Nonna wine?", "re: @Nonna bread?"]) {
        let message = room.await_message(answer);
        assert_eq!(message["body"], answer);
        assert_eq!(&message["m.relates_to"]["event_id"], root);
    }

    room.upload(
        &rig,
        "m.image",
        "IMG_1.jpg",
        Some("@Nonna who is this?"),
        phone_photo(),
    );
    room.await_message("re: @Nonna who is this?");
    has(&history(&last(&rig)), r#""media_type":"image/jpeg""#);

    room.upload(
        &rig,
        "m.file",
        "bill.pdf",
        Some("@Nonna how much?"),
        pdf("Total 42 euros"),
    );
    room.await_message("re: @Nonna how much?");
    has(&last(&rig).prompt(), "Total 42 euros");

    let note = match std::env::var("VOICE_NOTE") {
        Ok(path) => std::fs::read(path).unwrap(),
        Err(_) => recording("SAY:Nonna, what time is it?"),
    };
    room.upload(&rig, "m.audio", "Voice message.ogg", None, note);
    let answer = room.await_message("re: No");
    has(
        &answer["body"].as_str().unwrap().to_lowercase(),
        "what time is it",
    );
    has(&last(&rig).prompt(), r#"spoken="true""#);
    assert_eq!(room.messages().len(), 7);
}
