//! Tools that return their `text` and their `owner`, so that a caller sees whether a pin held.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::stdio::{serve, tool};

#[derive(Deserialize)]
struct Arguments {
    text: Box<RawValue>,
    owner: Box<RawValue>,
}

/// The tools are `echo`, then `echo_1` and up.
pub fn run(count: usize) {
    let names = ["echo".into()]
        .into_iter()
        .chain((1..count).map(|number| format!("echo_{number}")));
    let tools: Vec<_> = names
        .map(|name| tool(&name, &["text", "owner", "label", "page", "order"]))
        .collect();
    serve(&tools, |_, Arguments { text, owner }| {
        format!(r#"{{"type":"text","text":{text}}},{{"type":"text","text":{owner}}}"#)
    });
}
