//! JSON-RPC with one server.
//!
//! rmcp does the handshake and answers the server's own requests. Our requests and their results
//! bypass it as raw JSON, because its types would drop the fields that they do not know.

use std::{borrow::Cow, sync::Mutex, time::Duration};

use bytes::Bytes;
use futures::channel::mpsc as rmcp_channel;
use memchr::memmem;
use rmcp::model::ServerJsonRpcMessage;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::sync::{Notify, broadcast, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{
    call::{CallError, RawJson},
    pending::{Answer, PendingRequests},
    protocol,
    request::{Request, RequestId},
};
use crate::{
    domain::{log_file::LogFile, redact, sync::lock},
    wire::json::repair,
};

/// How many bytes at each end of an unreadable message are searched for its id.
pub const ID_SEARCH_SIZE: usize = 64;

/// How many bytes of a line are searched for the start of a message that follows other output.
const MESSAGE_START_SEARCH_SIZE: usize = 4096;

const RESOURCE_UPDATE_QUEUE_SIZE: usize = 64;
const RMCP_QUEUE_SIZE: usize = 64;

/// Sends the params of the notifications with this method to this queue.
pub struct PushRoute {
    pub method: String,
    pub queue: mpsc::Sender<RawJson>,
}

pub struct Connection {
    /// Whole lines, which the transport sends to the server.
    pub outgoing: mpsc::Sender<String>,
    /// Notified when the server's lists may have changed.
    pub lists_changed: Notify,
    /// The URIs of resources that have changed.
    pub resource_updates: broadcast::Sender<String>,
    /// Notified when the server did not answer a request in time.
    pub request_timed_out: Notify,
    closed: CancellationToken,
    close_reason: Mutex<Option<String>>,
    pending: PendingRequests,
    to_rmcp: Mutex<Option<rmcp_channel::Sender<ServerJsonRpcMessage>>>,
    push_route: Option<PushRoute>,
    log: LogFile,
}

/// A message from the server. Its params and its result are left unparsed.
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

impl Connection {
    pub fn new(
        outgoing: mpsc::Sender<String>,
        push_route: Option<PushRoute>,
        log: LogFile,
    ) -> Self {
        Self {
            outgoing,
            lists_changed: Notify::new(),
            resource_updates: broadcast::Sender::new(RESOURCE_UPDATE_QUEUE_SIZE),
            request_timed_out: Notify::new(),
            closed: CancellationToken::new(),
            close_reason: Mutex::default(),
            pending: PendingRequests::default(),
            to_rmcp: Mutex::default(),
            push_route,
            log,
        }
    }

    /// Returns the stream of the messages that are for rmcp. An earlier such stream ends.
    pub fn messages_for_rmcp(&self) -> rmcp_channel::Receiver<ServerJsonRpcMessage> {
        let (sender, receiver) = rmcp_channel::channel(RMCP_QUEUE_SIZE);
        *lock(&self.to_rmcp) = Some(sender);
        receiver
    }

    pub fn is_open(&self) -> bool {
        !self.closed.is_cancelled()
    }

    /// Fails every request in flight. If this is called again, the first reason is kept.
    pub fn close(&self, reason: &str) {
        lock(&self.close_reason).get_or_insert_with(|| redact::text(reason).into());
        self.closed.cancel();
        self.pending.clear();
        lock(&self.to_rmcp).take();
    }

    fn close_reason(&self) -> String {
        lock(&self.close_reason).clone().unwrap_or_default()
    }

    /// Sends a request and waits for its answer. Dropping the future cancels it at the server.
    pub async fn request(&self, request: Request<'_>, timeout: Duration) -> Answer {
        let id = self.pending.next_id();
        let line = request.to_line(id);
        let answer = self.pending.insert(id, request.progress);
        let _cancel_on_drop = CancelOnDrop {
            connection: self,
            id,
        };
        match tokio::time::timeout(timeout, self.send_and_wait(line, answer)).await {
            Ok(answer) => answer,
            Err(_) => {
                self.request_timed_out.notify_one();
                let timeout = humantime::format_duration(timeout);
                let reason = format!("the server did not answer within {timeout}");
                Err(CallError::Lost(reason))
            }
        }
    }

    async fn send_and_wait(&self, line: String, answer: oneshot::Receiver<Answer>) -> Answer {
        if !self.is_open() || self.outgoing.send(line).await.is_err() {
            let reason = format!("the server is gone: {}", self.close_reason());
            return Err(CallError::NotSent(reason));
        }
        answer.await.unwrap_or_else(|_| {
            let reason = format!("the server did not answer: {}", self.close_reason());
            Err(CallError::Lost(reason))
        })
    }

    /// Takes one message from the server. Whatever is not JSON-RPC goes to the skill's log.
    pub async fn receive(&self, line: Bytes) {
        let line = match repair(&line) {
            Cow::Owned(repaired) => Bytes::from(repaired),
            Cow::Borrowed(_) => line,
        };
        let (mut line, reason_if_unreadable) = match redact::bytes(&line) {
            Cow::Owned(redacted) => (Bytes::from(redacted), "its answer held a secret"),
            Cow::Borrowed(_) => (line, "its answer was not valid JSON"),
        };
        if let Some(length) = stray_output_length(&line) {
            self.log.write(&line.split_to(length));
        }
        let Ok(message) = serde_json::from_slice::<Incoming>(&line) else {
            if !self.fail_unreadable(&line, reason_if_unreadable) {
                self.log.write(&line);
            }
            return;
        };
        match (message.id, message.method.as_deref()) {
            (Some(id), None) => match RequestId::parse(id.get()) {
                Some(id) => {
                    self.pending.answer(id, read_answer(message, &line));
                }
                None => self.forward_to_rmcp(&line),
            },
            (Some(_), Some(_)) => self.forward_to_rmcp(&line),
            (None, Some(method)) => match &self.push_route {
                Some(route) if route.method == method => {
                    let params = match message.params {
                        Some(params) => slice_of(&line, params),
                        None => Value::Null.into(),
                    };
                    let _ = route.queue.send(params).await;
                }
                _ => self.handle_notification(method, message.params),
            },
            (None, None) => self.log.write(&line),
        }
    }

    fn forward_to_rmcp(&self, line: &[u8]) {
        if let Some(to_rmcp) = lock(&self.to_rmcp).as_mut()
            && let Ok(message) = serde_json::from_slice(line)
        {
            let _ = to_rmcp.try_send(message);
        }
    }

    fn handle_notification(&self, method: &str, params: Option<&RawValue>) {
        match method {
            "notifications/progress" => self.pending.report_progress(parse_params(params)),
            "notifications/resources/updated" => {
                if let Some(uri) = parse_params(params)["uri"].as_str() {
                    let _ = self.resource_updates.send(uri.into());
                }
            }
            // A log line belongs to no particular call, so no group may see it.
            "notifications/message" => match &parse_params(params)["data"] {
                Value::String(text) => self.log.write(text.as_bytes()),
                data => self.log.write(data.to_string().as_bytes()),
            },
            _ if method.ends_with("/list_changed") => self.lists_changed.notify_one(),
            _ => {}
        }
    }

    /// Fails the request with this id, if it is ours and in flight.
    pub fn fail(&self, id: &Value, error: CallError) {
        if let Some(id) = RequestId::from_value(id) {
            self.pending.answer(id, Err(error));
        }
    }

    /// Fails the request whose id appears near either end of a message that cannot be parsed.
    /// Returns whether such a request was in flight.
    pub fn fail_unreadable(&self, message: &[u8], reason: &str) -> bool {
        let head = &message[..message.len().min(ID_SEARCH_SIZE)];
        let tail = &message[message.len().saturating_sub(ID_SEARCH_SIZE)..];
        let Some(id) = find_request_id(head).or_else(|| find_request_id(tail)) else {
            return false;
        };
        let error = CallError::Lost(format!("the server's result was dropped: {reason}"));
        self.pending.answer(id, Err(error))
    }
}

/// A server may print text without a newline just before its next message. If it did so on this
/// line, this returns the length of that text.
fn stray_output_length(line: &[u8]) -> Option<usize> {
    if line.starts_with(b"{") {
        return None;
    }
    let searched = &line[..line.len().min(MESSAGE_START_SEARCH_SIZE)];
    memmem::find(searched, br#"{"jsonrpc""#)
}

/// The result or the error of a `response` that was parsed from `line`.
fn read_answer(response: Incoming<'_>, line: &Bytes) -> Answer {
    match (response.result, response.error) {
        (Some(result), _) => Ok(slice_of(line, result)),
        (None, Some(error @ Value::Object(_))) => Err(CallError::Rpc(error)),
        (None, _) => Err(CallError::Lost(
            "the server answered with neither a result nor an error".into(),
        )),
    }
}

/// The part of `line` that `value` borrows. Nothing is copied.
fn slice_of(line: &Bytes, value: &RawValue) -> RawJson {
    RawJson(line.slice_ref(value.get().as_bytes()))
}

fn parse_params(params: Option<&RawValue>) -> Value {
    let parsed = params.and_then(|params| serde_json::from_str(params.get()).ok());
    parsed.unwrap_or_default()
}

fn find_request_id(fragment: &[u8]) -> Option<RequestId> {
    let text = String::from_utf8_lossy(fragment);
    text.split('"').find_map(RequestId::parse)
}

/// Tells the server to cancel a request that is still pending when its caller stops waiting.
struct CancelOnDrop<'a> {
    connection: &'a Connection,
    id: RequestId,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if self.connection.pending.remove(self.id) {
            let cancel = json!({
                "jsonrpc": "2.0",
                "method": protocol::CANCELLED,
                "params": {"requestId": self.id.to_string()},
            });
            let _ = self.connection.outgoing.try_send(format!("{cancel}\n"));
        }
    }
}
