//! Sends a request to a model's server, and passes its answer on to the sandbox. On the way it is
//! metered and redacted, and shows whether the model is available.

use std::{io, sync::Arc, time::Duration};

use bytes::{Bytes, BytesMut};
use hyper::{HeaderMap, StatusCode};
use serde_json::json;
use tokio::{sync::OwnedSemaphorePermit, time::timeout};

use super::bill::Bill;
use crate::{
    config::desired::Model,
    domain::redact,
    http::{
        body::MAX_BODY,
        response::{Response, streamed, whole},
    },
    policy::meter::ResponseEnd,
    turn::availability::Availability,
    wire::{
        cause::Cause,
        fault::{Fault, HOST_ERROR_TYPE, SILENCE},
    },
};

/// The only headers that pass from the provider to the sandbox.
const RESPONSE_HEADERS: [&str; 5] = [
    "content-type",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "request-id",
];

const MAX_ERROR_BYTES: usize = 64 << 10;

/// One request that the proxy has admitted.
pub struct ModelCall {
    pub model: Arc<Model>,
    pub availability: Arc<Availability>,
    pub bill: Bill,
    /// How long the server may send nothing.
    pub max_silence: Duration,
    pub _slot: OwnedSemaphorePermit,
}

impl ModelCall {
    pub async fn send(mut self, request: reqwest::RequestBuilder) -> Response {
        let upstream = match timeout(self.max_silence, request.send()).await {
            Ok(Ok(upstream)) => upstream,
            Ok(Err(error)) => {
                if error.is_connect() {
                    self.bill.waive();
                }
                let error = anyhow::Error::from(error.without_url());
                let reason = format!("cannot reach the model's server: {}", error.root_cause());
                self.fail(&Fault::new(Cause::Busy, &reason));
                return error_response(StatusCode::BAD_GATEWAY, &reason);
            }
            Err(_) => {
                let fault = self.silence();
                self.fail(&fault);
                return error_response(StatusCode::GATEWAY_TIMEOUT, &fault.description);
            }
        };
        let status = upstream.status();
        let headers = select_headers(upstream.headers(), &RESPONSE_HEADERS);
        let mut answer = Answer {
            upstream,
            unread: BytesMut::new(),
            call: self,
            has_failed: false,
        };
        let mut response = if status.is_success() {
            let chunks = futures::stream::try_unfold(Some(answer), async |answer| match answer {
                Some(answer) => answer.next_lines().await.map(Some),
                None => Ok(None),
            });
            Response::new(streamed(chunks))
        } else {
            whole(
                status,
                "application/json",
                answer.read_error(&headers).await,
            )
        };
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        response
    }

    fn silence(&self) -> Fault {
        let time = humantime::format_duration(self.max_silence);
        Fault::new(Cause::Silent, format!("{SILENCE} {time} (silence_timeout)"))
    }

    fn fail(&mut self, fault: &Fault) {
        self.bill.settle(ResponseEnd::Broken);
        self.availability.note_fault(&self.model, fault);
    }
}

/// The provider's answer, on its way to the sandbox.
struct Answer {
    upstream: reqwest::Response,
    /// The start of a line whose end has not come yet.
    unread: BytesMut,
    call: ModelCall,
    has_failed: bool,
}

impl Answer {
    /// Reads the body of a response that is not a success. Such a call costs nothing.
    async fn read_error(&mut self, headers: &HeaderMap) -> String {
        self.call.bill.waive();
        let mut body = BytesMut::new();
        while body.len() < MAX_ERROR_BYTES {
            let Ok(Some(lines)) = self.read_lines().await else {
                body.extend_from_slice(&self.unread);
                break;
            };
            body.extend_from_slice(&lines);
        }
        // A provider may quote the key in an error.
        let body = String::from_utf8_lossy(&redact::bytes(&body)).into_owned();
        let status = self.upstream.status().as_u16();
        self.call
            .fail(&Fault::from_response(status, headers, &body));
        body
    }

    /// Returns the next lines, and the rest of the answer if there is more. Only whole lines are
    /// passed on, so that no count and no secret lies across two chunks.
    async fn next_lines(mut self) -> io::Result<(Bytes, Option<Self>)> {
        let lines = match self.read_lines().await {
            Ok(lines) => lines,
            Err(fault) => {
                self.call.fail(&fault);
                if fault.cause != Cause::Silent {
                    return Err(io::Error::other(fault.description));
                }
                let event = format!(
                    "\nevent: error\ndata: {}\n\n",
                    error_json(&fault.description)
                );
                return Ok((event.into(), None));
            }
        };
        let is_last = lines.is_none();
        let lines = lines.unwrap_or_else(|| self.unread.split());
        self.call.bill.meter.read(&lines);
        let redacted = Bytes::from(redact::bytes(&lines).into_owned());
        if let Some(fault) = find_fault(&redacted) {
            self.has_failed = true;
            self.call.availability.note_fault(&self.call.model, &fault);
        }
        if !is_last {
            return Ok((redacted, Some(self)));
        }
        self.finish();
        Ok((redacted, None))
    }

    fn finish(&mut self) {
        if self.has_failed {
            self.call.bill.settle(ResponseEnd::Broken);
        } else if self.call.bill.meter.has_whole_answer() {
            self.call.bill.settle(ResponseEnd::Complete);
            self.call.availability.note_answer(&self.call.model);
        } else {
            let reason = "the model's server sent no whole answer";
            self.call.fail(&Fault::new(Cause::Busy, reason));
        }
    }

    /// `None` at the end of the answer.
    async fn read_lines(&mut self) -> Result<Option<BytesMut>, Fault> {
        loop {
            let chunk = match timeout(self.call.max_silence, self.upstream.chunk()).await {
                Ok(Ok(Some(chunk))) => chunk,
                Ok(Ok(None)) => return Ok(None),
                Ok(Err(_)) => return Err(Fault::new(Cause::Busy, "the model's answer broke off")),
                Err(_) => return Err(self.call.silence()),
            };
            let chunk_start = self.unread.len();
            self.unread.extend_from_slice(&chunk);
            if let Some(newline) = memchr::memrchr(b'\n', &chunk) {
                return Ok(Some(self.unread.split_to(chunk_start + newline + 1)));
            }
            if self.unread.len() > MAX_BODY {
                return Err(Fault::new(Cause::Busy, "the model's answer is too large"));
            }
        }
    }
}

/// The error that one of these lines of a stream reports.
fn find_fault(lines: &[u8]) -> Option<Fault> {
    let mut events = str::from_utf8(lines).ok()?.lines();
    events.find_map(|line| Fault::from_event(line.strip_prefix("data:").unwrap_or(line)))
}

/// An error in a shape that the clients of all the protocols can read.
fn error_json(message: &str) -> String {
    json!({"type": "error", "error": {"type": HOST_ERROR_TYPE, "message": message}}).to_string()
}

pub fn error_response(status: StatusCode, message: &str) -> Response {
    whole(status, "application/json", error_json(message))
}

pub fn select_headers(headers: &HeaderMap, names: &[&str]) -> HeaderMap {
    let kept = headers
        .iter()
        .filter(|(name, _)| names.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
