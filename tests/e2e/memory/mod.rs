//! A group's past: `recall`, `forget`, and the versions of CLAUDE.md.

mod forget;
mod recall;
mod upgrade;
mod versions;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::harness::Rig;

/// A group `main` on the chat `home`, with the usual trigger.
const FAMILY: &str = "[groups.main]\nchats = ['chat:home']\n";

fn recall(rig: &Rig, group: &str, arguments: &[&str]) -> Vec<Value> {
    let found = rig.json(&[&["recall", "-g", group], arguments].concat());
    found.as_array().unwrap().clone()
}

/// The texts that a query finds in the group `main`, best first.
fn texts(rig: &Rig, query: &str) -> Vec<String> {
    let text = |message: &Value| message["text"].as_str().unwrap().to_owned();
    recall(rig, "main", &[query]).iter().map(text).collect()
}

/// Pia sends a file to `home`, and gets an answer.
fn send_file(rig: &Rig, body: &str, name: &str, content: &[u8]) {
    let replies = rig.sent("home").len();
    let file = json!({"name": name, "data": STANDARD.encode(content)});
    rig.post(&[json!({"room": "home", "sender": "pia", "body": body, "files": [file]})]);
    rig.await_sent("home", replies + 1);
}
