//! A chat service in memory.
//!
//! Its tools are `list`, `send`, `ack` and `download`. All arguments of `list` are optional:
//!
//! | Argument | Meaning |
//! |---|---|
//! | `chat` | Only this chat. |
//! | `since` | Only messages from this epoch second on. |
//! | `after`, `before` | Only messages with a higher or a lower id. |
//! | `latest` | List the last page of those, not the first. |
//! | `page` | List this page, counted from the last. |
//! | `wait` | Hold the call until there is a message to list. |

use std::{
    collections::HashMap,
    future::pending,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use futures::future::BoxFuture;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, mpsc},
    time::Instant,
};

use crate::{
    channel::mapping::server::ChatServer,
    domain::{clock::Clock, sync::lock},
    mcp::{CallError, Pushes, RawJson},
};

pub const PAGE_SIZE: usize = 3;

/// A download takes this long, and returns no file.
const DOWNLOAD_TIME: Duration = Duration::from_secs(40);

#[derive(Serialize)]
pub struct Message {
    id: i64,
    chat: String,
    pub text: String,
    pub time: i64,
    own: bool,
}

#[derive(Clone, Copy)]
pub enum SendFault {
    /// The send fails, and the message does not arrive.
    Refused,
    /// The same after five seconds, with an error that quotes the text.
    RefusedSlowly,
    /// The send fails, but the message arrives.
    AnswerLost,
    Hangs,
    /// The call gets no answer in time, and the message does not arrive.
    TimesOut,
}

#[derive(Clone)]
pub struct Call {
    /// Since the start of the test.
    pub at_ms: u64,
    pub tool: String,
    pub arguments: Value,
}

#[derive(Default)]
pub struct State {
    pub messages: Vec<Message>,
    pub is_down: bool,
    pub failing_tool: Option<&'static str>,
    /// By chat, or by text.
    pub send_faults: HashMap<&'static str, SendFault>,
    /// `list` sorts by time, and not by arrival.
    pub sorts_by_time: bool,
    last_id: i64,
    calls: Vec<Call>,
}

pub struct FakeServer {
    clock: Clock,
    started: Instant,
    state: Mutex<State>,
    message_added: Notify,
    push_sender: mpsc::Sender<RawJson>,
    pushes: Pushes,
}

impl FakeServer {
    pub fn new(clock: Clock) -> Self {
        let (push_sender, pushes) = mpsc::channel(16);
        Self {
            clock,
            started: Instant::now(),
            state: Mutex::default(),
            message_added: Notify::new(),
            push_sender,
            pushes: Arc::new(pushes.into()),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Someone writes in a chat.
    pub fn write(&self, chat: &str, text: &str) {
        self.write_dated(chat, text, self.clock.now());
    }

    pub fn write_dated(&self, chat: &str, text: &str, time: Timestamp) {
        self.add_message(chat, text, time, false);
    }

    pub fn push(&self, params: Value) {
        let params = RawJson(params.to_string().into());
        self.push_sender.try_send(params).unwrap();
    }

    pub fn calls_of(&self, tool: &str) -> Vec<Call> {
        let mut calls = self.state().calls.clone();
        calls.retain(|call| call.tool == tool);
        calls
    }

    /// When a tool was called, in milliseconds since the start of the test.
    pub fn times_of(&self, tool: &str) -> Vec<u64> {
        self.calls_of(tool).iter().map(|call| call.at_ms).collect()
    }

    /// What has arrived in a chat from the assistant.
    pub fn delivered(&self, chat: &str) -> Vec<String> {
        let state = self.state();
        let own = state.messages.iter().filter(|message| message.own);
        own.filter(|message| message.chat == chat)
            .map(|message| message.text.clone())
            .collect()
    }

    fn add_message(&self, chat: &str, text: &str, time: Timestamp, own: bool) {
        let mut state = self.state();
        state.last_id += 1;
        let message = Message {
            id: state.last_id,
            chat: chat.into(),
            text: text.into(),
            time: time.as_second(),
            own,
        };
        state.messages.push(message);
        self.message_added.notify_waiters();
    }

    fn page(&self, arguments: &Value) -> Vec<Value> {
        let bound = |name: &str, default| arguments[name].as_i64().unwrap_or(default);
        let chat = arguments["chat"].as_str();
        let is_wanted = |message: &&Message| {
            chat.is_none_or(|chat| chat == message.chat)
                && message.time >= bound("since", 0)
                && message.id > bound("after", 0)
                && message.id < bound("before", i64::MAX)
        };
        let state = self.state();
        let mut wanted: Vec<_> = state.messages.iter().filter(is_wanted).collect();
        if state.sorts_by_time {
            wanted.sort_by_key(|message| message.time);
        }
        if let Some(number) = arguments["page"].as_u64() {
            let page = wanted.rchunks(PAGE_SIZE).nth(number.try_into().unwrap());
            wanted = page.unwrap_or_default().to_vec();
        }
        let skipped = if arguments["latest"] == true {
            wanted.len().saturating_sub(PAGE_SIZE)
        } else {
            0
        };
        let page = wanted.into_iter().skip(skipped).take(PAGE_SIZE);
        page.map(|message| json!(message)).collect()
    }

    async fn list(&self, arguments: &Value) -> Value {
        while arguments["wait"] == true && self.page(arguments).is_empty() {
            self.message_added.notified().await;
        }
        self.page(arguments).into()
    }

    async fn send(&self, arguments: &Value) -> Result<()> {
        let chat = arguments["chat"].as_str().unwrap();
        let text = arguments["text"].as_str().unwrap();
        let fault_of = |key| self.state().send_faults.get(key).copied();
        let fault = fault_of(chat).or(fault_of(text));
        match fault {
            None => self.add_message(chat, text, self.clock.now(), true),
            Some(SendFault::Refused) => bail!("refused"),
            Some(SendFault::RefusedSlowly) => {
                tokio::time::sleep(Duration::from_secs(5)).await;
                bail!("cannot deliver: {text}");
            }
            Some(SendFault::AnswerLost) => {
                self.add_message(chat, text, self.clock.now(), true);
                bail!("no answer");
            }
            Some(SendFault::TimesOut) => bail!(CallError::Lost("timed out".into())),
            Some(SendFault::Hangs) => pending().await,
        }
        Ok(())
    }

    fn record_call(&self, tool: &str, arguments: &Value) {
        let elapsed: Duration = self.started.elapsed();
        self.state().calls.push(Call {
            at_ms: elapsed.as_millis().try_into().unwrap(),
            tool: tool.into(),
            arguments: arguments.clone(),
        });
    }
}

impl ChatServer for FakeServer {
    fn wait_until_up(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            ensure!(!self.state().is_down, "the server is down");
            Ok(())
        })
    }

    fn answers_ping(&self) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async move { self.wait_until_up().await.map(|()| true) })
    }

    fn call_tool<'a>(
        &'a self,
        tool: &'a str,
        arguments: &'a str,
    ) -> BoxFuture<'a, Result<RawJson>> {
        Box::pin(async move {
            self.wait_until_up().await?;
            let arguments = serde_json::from_str(arguments)?;
            self.record_call(tool, &arguments);
            ensure!(
                self.state().failing_tool != Some(tool),
                "`{tool}` is broken"
            );
            let reply = match tool {
                "list" => self.list(&arguments).await,
                "send" => self.send(&arguments).await?.into(),
                "download" => {
                    tokio::time::sleep(DOWNLOAD_TIME).await;
                    Value::Null
                }
                _ => Value::Null,
            };
            let result = json!({"content": [{"type": "text", "text": reply.to_string()}]});
            Ok(RawJson(result.to_string().into()))
        })
    }

    fn pushes(&self) -> Pushes {
        self.pushes.clone()
    }
}
