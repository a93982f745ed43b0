//! What the tests of the link share.

use serde_json::{Value, json};

use crate::{
    claude_code,
    engine::{MAIN, answer_first},
    harness::{Answer, Request, Rig, until},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Builtin,
    ClaudeCode,
}

impl Engine {
    /// A group `main` on the chat `home`. `more` continues the group's table.
    pub fn config(self, more: &str) -> String {
        let keys = format!("chats = ['chat:home']\ntrigger = false\n{more}");
        match self {
            Self::Builtin => format!("{MAIN}{keys}"),
            Self::ClaudeCode => claude_code::config(&keys),
        }
    }

    /// A daemon whose model gives these answers first, and then obeys.
    pub fn start(self, answers: Vec<Answer>) -> Rig {
        Rig::scripted(&self.config(""), answer_first(answers))
    }

    pub fn shell_tool(self) -> &'static str {
        match self {
            Self::Builtin => "bash",
            Self::ClaudeCode => "Bash",
        }
    }

    /// The model's name for a tool of the host.
    pub fn host_tool(self, name: &str) -> String {
        match self {
            Self::Builtin => name.into(),
            Self::ClaudeCode => format!("mcp__nonnaclaw__{name}"),
        }
    }

    pub fn run(self, command: &str) -> Answer {
        Answer::tool(self.shell_tool(), json!({"command": command}))
    }
}

pub fn await_file(rig: &Rig, name: &str) {
    let path = rig.path(&format!("state/groups/main/{name}"));
    until(name, || path.exists());
}

pub fn newest_turn(rig: &Rig) -> Value {
    rig.json(&["turns"])[0].clone()
}

pub fn turn_id(turn: &Value) -> String {
    turn["id"].to_string().trim_matches('"').into()
}

pub fn events(rig: &Rig, turn: &Value) -> Vec<Value> {
    let shown = rig.json(&["turns", "show", &turn_id(turn)]);
    shown["events"].as_array().unwrap().clone()
}

pub fn of_type<'a>(events: &'a [Value], kind: &str) -> Vec<&'a Value> {
    events
        .iter()
        .filter(|event| event["type"] == kind)
        .collect()
}

/// The texts of the events of one type.
pub fn texts<'a>(events: &'a [Value], kind: &str) -> Vec<&'a str> {
    let found = of_type(events, kind).into_iter();
    found.map(|event| event["text"].as_str().unwrap()).collect()
}

#[derive(Debug)]
pub struct RecordedCall {
    pub tool: String,
    pub arguments: String,
    pub output: String,
    pub failed: bool,
}

/// Each call with its result. It checks that each has exactly one.
pub fn calls(events: &[Value]) -> Vec<RecordedCall> {
    let mut calls = Vec::new();
    for call in of_type(events, "call") {
        let mut results = of_type(events, "result");
        results.retain(|result| result["call"] == call["call"]);
        assert_eq!(results.len(), 1, "{call} has the results {results:?}");
        calls.push(RecordedCall {
            tool: call["tool"].as_str().unwrap().into(),
            arguments: match &call["arguments"] {
                Value::String(text) => text.clone(),
                json => json.to_string(),
            },
            output: results[0]["output"].as_str().unwrap().into(),
            failed: results[0]["failed"].as_bool().unwrap(),
        });
    }
    calls
}

/// Checks that each call in a request has a result, in the form of any of the APIs.
#[track_caller]
pub fn assert_calls_are_answered(request: &Request) {
    let sent = request.body["messages"].to_string();
    let count = |part: &str| sent.matches(part).count();
    let calls = count(r#""type":"tool_use""#) + count(r#""type":"function""#);
    let results = count(r#""type":"tool_result""#) + count(r#""role":"tool""#);
    assert_eq!(calls, results, "{sent}");
}
