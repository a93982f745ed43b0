//! JSON-RPC with one server. rmcp does the handshake and answers the server's own requests; our
//! requests travel beside it as raw JSON, because its types would drop what they do not know.

use std::{
    collections::HashMap,
    fmt::Write,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use rmcp::model::ServerJsonRpcMessage;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::sync::{Notify, broadcast, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::domain::{log_file::LogFile, redact, sync::lock};

/// One JSON value, exactly as the server wrote it.
#[derive(Debug, Clone)]
pub struct Json(pub Bytes);

/// Receives the params of a call's progress notifications.
pub type Progress = mpsc::Sender<Value>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum CallError {
    /// The server never saw the call.
    #[error("{0}")]
    NotSent(String),
    /// The server may have acted on the call.
    #[error("{0}")]
    Lost(String),
    /// The server's JSON-RPC error.
    #[error("the server answered with an error: {}", .0["message"].as_str().unwrap_or("(no message)"))]
    Rpc(Value),
}

struct Pending {
    answer: oneshot::Sender<Result<Json, CallError>>,
    progress: Option<Progress>,
}

pub struct Connection {
    /// Whole lines.
    pub outgoing: mpsc::Sender<String>,
    pub closed: CancellationToken,
    pub lists_changed: Notify,
    /// The URIs of resources that have changed.
    pub updated: broadcast::Sender<String>,
    pub timed_out: Notify,
    pub to_rmcp: Mutex<Option<futures::channel::mpsc::Sender<ServerJsonRpcMessage>>>,
    why_closed: Mutex<Option<String>>,
    pending: Mutex<HashMap<u64, Pending>>,
    next_id: AtomicU64,
    push: Option<(String, mpsc::Sender<Json>)>,
    log: LogFile,
}

#[derive(Deserialize)]
struct Incoming<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<Value>,
}

/// Our ids are strings, so that they cannot meet rmcp's numbers.
fn own_id(text: &str) -> Option<u64> {
    text.trim_matches('"').strip_prefix("nc-")?.parse().ok()
}

impl Json {
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.0)
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self(value.to_string().into())
    }
}

impl Connection {
    pub fn new(
        outgoing: mpsc::Sender<String>,
        push: Option<(String, mpsc::Sender<Json>)>,
        log: LogFile,
    ) -> Self {
        Self {
            outgoing,
            closed: CancellationToken::new(),
            lists_changed: Notify::new(),
            updated: broadcast::Sender::new(64),
            timed_out: Notify::new(),
            to_rmcp: Mutex::default(),
            why_closed: Mutex::default(),
            pending: Mutex::default(),
            next_id: AtomicU64::new(1),
            push,
            log,
        }
    }

    /// Fails every call in flight. The first reason given stands.
    pub fn close(&self, why: &str) {
        lock(&self.why_closed).get_or_insert_with(|| redact::text(why).into());
        self.closed.cancel();
        lock(&self.pending).clear();
        lock(&self.to_rmcp).take();
    }

    fn why_closed(&self) -> String {
        lock(&self.why_closed).clone().unwrap_or_default()
    }

    /// `fields` and `meta` are the members of `params` and of its `_meta`, without braces.
    /// Dropping the future cancels the request at the server.
    pub async fn request(
        &self,
        method: &str,
        fields: &[&str],
        meta: &str,
        progress: Option<Progress>,
        timeout: Duration,
    ) -> Result<Json, CallError> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let mut line = String::with_capacity(
            fields.iter().map(|part| part.len()).sum::<usize>() + meta.len() + 128,
        );
        let _ = write!(
            line,
            r#"{{"jsonrpc":"2.0","id":"nc-{id}","method":"{method}","params":{{"#
        );
        line.extend(fields.iter().copied());
        if progress.is_some() || !meta.is_empty() {
            let token = progress
                .as_ref()
                .map(|_| format!(r#""progressToken":"nc-{id}""#));
            let members: Vec<_> = token
                .as_deref()
                .into_iter()
                .chain(Some(meta).filter(|meta| !meta.is_empty()))
                .collect();
            let comma = if line.ends_with('{') { "" } else { "," };
            let _ = write!(line, r#"{comma}"_meta":{{{}}}"#, members.join(","));
        }
        line.push_str("}}\n");

        let (answer, answered) = oneshot::channel();
        lock(&self.pending).insert(id, Pending { answer, progress });
        let _cancel = CancelOnDrop {
            connection: self,
            id,
        };
        let exchange = async {
            if self.closed.is_cancelled() || self.outgoing.send(line).await.is_err() {
                return Err(CallError::NotSent(format!(
                    "the server is gone: {}",
                    self.why_closed()
                )));
            }
            answered.await.unwrap_or_else(|_| {
                Err(CallError::Lost(format!(
                    "the server did not answer: {}",
                    self.why_closed()
                )))
            })
        };
        tokio::time::timeout(timeout, exchange)
            .await
            .unwrap_or_else(|_| {
                self.timed_out.notify_one();
                Err(CallError::Lost(format!(
                    "the server did not answer within {}",
                    humantime::format_duration(timeout)
                )))
            })
    }

    /// Takes one message from the server. What is not JSON-RPC goes to the skill's log.
    pub async fn receive(&self, line: Bytes) {
        let (mut line, redacted): (Bytes, _) = match redact::bytes(&line) {
            std::borrow::Cow::Owned(clean) => (clean.into(), true),
            std::borrow::Cow::Borrowed(_) => (line.clone(), false),
        };
        // A server may print without a newline, just before its next message.
        if !line.starts_with(b"{")
            && let Some(start) =
                memchr::memmem::find(&line[..line.len().min(4096)], br#"{"jsonrpc""#)
        {
            self.log.write(&line.split_to(start));
        }
        let Ok(message) = serde_json::from_slice::<Incoming>(&line) else {
            let why = if redacted {
                "its answer held a secret"
            } else {
                "its answer was not valid JSON"
            };
            if !self.fail_by_scanning(&line, why) {
                self.log.write(&line);
            }
            return;
        };
        let json = |raw: &RawValue| Json(line.slice_ref(raw.get().as_bytes()));
        let params = || {
            message
                .params
                .and_then(|raw| serde_json::from_str::<Value>(raw.get()).ok())
                .unwrap_or_default()
        };
        match (message.id, message.method.as_deref()) {
            (Some(id), None) if own_id(id.get()).is_some() => {
                let outcome = message.result.map(json).ok_or_else(|| match message.error {
                    Some(error @ Value::Object(_)) => CallError::Rpc(error),
                    _ => CallError::Lost(
                        "the server answered with neither a result nor an error".into(),
                    ),
                });
                self.answer(own_id(id.get()), outcome);
            }
            (Some(_), _) => {
                if let (Some(rmcp), Ok(message)) =
                    (lock(&self.to_rmcp).as_mut(), serde_json::from_slice(&line))
                {
                    let _ = rmcp.try_send(message);
                }
            }
            (None, Some(method)) => match &self.push {
                Some((wanted, queue)) if wanted == method => drop(
                    queue
                        .send(message.params.map_or(Value::Null.into(), json))
                        .await,
                ),
                _ if method == "notifications/progress" => self.forward_progress(params()),
                _ if method.ends_with("/list_changed") => self.lists_changed.notify_one(),
                _ if method == "notifications/resources/updated" => drop(
                    params()["uri"]
                        .as_str()
                        .map(|uri| self.updated.send(uri.into())),
                ),
                // A log line belongs to no one call, so no group may see it.
                _ if method == "notifications/message" => {
                    self.log.write(params()["data"].to_string().as_bytes())
                }
                _ => {}
            },
            (None, None) => self.log.write(&line),
        }
    }

    fn forward_progress(&self, params: Value) {
        let (pending, id) = (
            lock(&self.pending),
            params["progressToken"].as_str().and_then(own_id),
        );
        if let Some(progress) = id.and_then(|id| pending.get(&id)?.progress.as_ref()) {
            let _ = progress.try_send(params);
        }
    }

    fn answer(&self, id: Option<u64>, outcome: Result<Json, CallError>) -> bool {
        let pending = id.and_then(|id| lock(&self.pending).remove(&id));
        pending
            .map(|pending| pending.answer.send(outcome))
            .is_some()
    }

    /// Fails one call, and says whether `id` was that of a call in flight.
    pub fn fail(&self, id: &Value, error: CallError) -> bool {
        self.answer(id.as_str().and_then(own_id), Err(error))
    }

    /// Fails the call whose id stands near either end of a message that cannot be read.
    pub fn fail_by_scanning(&self, message: &[u8], why: &str) -> bool {
        let ends = [
            &message[..message.len().min(64)],
            &message[message.len().saturating_sub(64)..],
        ];
        let id = ends
            .into_iter()
            .find_map(|end| String::from_utf8_lossy(end).split('"').find_map(own_id));
        self.answer(
            id,
            Err(CallError::Lost(format!(
                "the server's result was dropped: {why}"
            ))),
        )
    }
}

struct CancelOnDrop<'a> {
    connection: &'a Connection,
    id: u64,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if lock(&self.connection.pending).remove(&self.id).is_some() {
            let params = json!({"requestId": format!("nc-{}", self.id)});
            let note =
                json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
            let _ = self.connection.outgoing.try_send(format!("{note}\n"));
        }
    }
}
