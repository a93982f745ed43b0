//! The assistant as someone to talk to: signs of life, corrections, replies, voice and reminders.

mod approvals;
mod context;
mod loops;
mod reminders;
mod replies;
mod signs;
mod steering;
pub mod voice;

use serde_json::{Value, json};

use crate::harness::*;

/// A group `main` on the chat `home`, with the usual trigger.
const FAMILY: &str = "[groups.main]\nchats = ['chat:home']\n";

/// Pia writes in `home`. `more` has the message's other keys.
fn write(rig: &Rig, body: &str, more: Value) {
    let mut message = json!({"room": "home", "sender": "pia", "body": body});
    let fields = message.as_object_mut().unwrap();
    fields.extend(more.as_object().unwrap().clone());
    rig.post(&[message]);
}

fn last_prompt(rig: &Rig) -> String {
    rig.model.requests().last().unwrap().prompt()
}

/// The id on the service of the assistant's last message that has `text` in it.
pub fn id_of(rig: &Rig, text: &str) -> String {
    let is_it =
        |line: &Value| line["sender"] == "me" && line["body"].as_str().unwrap().contains(text);
    let lines = || rig.lines("chat/messages.jsonl");
    let message = wait("the message", || lines().into_iter().rfind(is_it));
    message["id"].as_str().unwrap().into()
}
