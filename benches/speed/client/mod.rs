//! The load: echo calls, each with its answer checked.

pub mod http;
pub mod pipe;

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{report::median, setup::prose};

pub const PROTOCOL: &str = "2025-06-18";

/// Every caller sends this `owner`. Where it is pinned, "acme" must come back.
pub const UNPINNED: &str = "someone-else";

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
}

fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": next_id(), "method": method, "params": params}).to_string()
}

fn initialize() -> String {
    let info = json!({"name": "bench", "version": "1"});
    request(
        "initialize",
        json!({"protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": info}),
    )
}

const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

/// So many clients, each of which sends its next call when the last is answered.
#[derive(Clone, Copy)]
pub struct Load {
    pub clients: usize,
    pub span: Duration,
}

pub struct Sample {
    pub calls: usize,
    pub per_second: f64,
    pub median: f64,
}

impl Sample {
    fn of(times: Vec<f64>, took: Duration) -> Self {
        Self {
            calls: times.len(),
            per_second: times.len() as f64 / took.as_secs_f64(),
            median: median(times),
        }
    }
}

pub struct Echo {
    tool: &'static str,
    owner: &'static str,
    /// As JSON.
    text: String,
}

#[derive(Deserialize)]
struct Response<'a> {
    id: u64,
    #[serde(borrow)]
    result: Outcome<'a>,
}

#[derive(Deserialize)]
pub struct Outcome<'a> {
    #[serde(borrow)]
    content: [Block<'a>; 2],
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

impl Echo {
    pub fn new(tool: &'static str, owner: &'static str, bytes: usize) -> Self {
        Self {
            tool,
            owner,
            text: json!(prose(bytes)).to_string(),
        }
    }

    pub fn arguments(&self) -> String {
        format!(r#"{{"owner":"{UNPINNED}","text":{}}}"#, self.text)
    }

    fn call(&self) -> (u64, String) {
        let id = next_id();
        let tool = self.tool;
        let arguments = self.arguments();
        let params = format_args!(r#"{{"name":"{tool}","arguments":{arguments}}}"#);
        (
            id,
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#)
                + "\n",
        )
    }

    pub fn check(
        &self,
        Outcome {
            content: [text, owner],
        }: &Outcome,
    ) -> Result<()> {
        // A relay may spell the same string with other escapes.
        let decoded = |json| serde_json::from_str::<String>(json).ok();
        ensure!(
            text.text.get() == self.text || decoded(text.text.get()) == decoded(&self.text),
            "the text changed"
        );
        ensure!(
            owner.text.get().trim_matches('"') == self.owner,
            "the owner is {}",
            owner.text
        );
        Ok(())
    }

    /// The id of a right answer.
    fn answered(&self, json: &[u8]) -> Result<u64> {
        let context = || format!("a wrong answer: {:.300}", String::from_utf8_lossy(json));
        let response: Response = serde_json::from_slice(json).with_context(context)?;
        self.check(&response.result)
            .with_context(context)
            .map(|()| response.id)
    }
}
