//! The built-in engine, and what both engines have in common, in real sandboxes.

mod conversation;
mod fallback;
mod link;
mod models;
mod numbers;
mod on_demand;
mod orders;
mod outages;
mod prefix;
mod refusals;
mod replies;
mod sizes;
mod tools;

use std::sync::Mutex;

use crate::harness::{Answer, Request, Rig, script::obey};

/// A group that is reached from the terminal. A test appends its own keys.
pub const MAIN: &str = "[groups.main]\n";

/// Config that makes the default model speak each API.
const APIS: [&str; 4] = [
    "[models.default]\napi = 'anthropic'\n",
    "[models.default]\napi = 'openai'\nurl = '{model}/v1'\n",
    "[models.default]\napi = 'ollama'\ncontext_tokens = 32000\n",
    "[models.default]\napi = 'openai-responses'\nurl = '{model}/v1'\n",
];

/// A script that gives these answers first, and then obeys.
fn answer_first(answers: Vec<Answer>) -> impl Fn(&Request) -> Answer + Send + Sync {
    let answers = Mutex::new(answers.into_iter());
    move |request| {
        let next = answers.lock().unwrap().next();
        next.unwrap_or_else(|| obey(request))
    }
}

/// The newest request that the model has had.
pub fn last(rig: &Rig) -> Request {
    rig.model.requests().pop().unwrap()
}

/// All the messages of a request, as one text to search.
pub fn history(request: &Request) -> String {
    let body = &request.body;
    body.get("input").unwrap_or(&body["messages"]).to_string()
}

/// All that is under conversations/ in the group `main`.
pub fn archive(rig: &Rig) -> String {
    let files = std::fs::read_dir(rig.path("state/groups/main/conversations"))
        .into_iter()
        .flatten();
    files
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())
        .collect()
}

/// Changes the stored conversation of the group `main`, and returns it. `change` is an SQL
/// expression of `body`.
pub fn stored(rig: &Rig, change: &str) -> String {
    let db = rusqlite::Connection::open(rig.path("state/nonnaclaw.db")).unwrap();
    let sql = format!("UPDATE conversations SET body = {change} WHERE grp = 'main' RETURNING body");
    db.query_row(&sql, [], |row| row.get(0)).unwrap()
}

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

#[track_caller]
pub fn lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in {text:?}");
}
