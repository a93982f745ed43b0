//! Reads a server's HTTP responses. Each is either one message or an event stream of messages.

use std::{
    borrow::Cow,
    io,
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, anyhow, bail};
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use http_body_util::{BodyExt, Limited};
use memchr::memmem;
use reqwest::{
    Response,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde::Deserialize;
use serde_json::Value;
use sse_stream::SseStream;
use tokio::time::sleep;

use super::client::HttpClient;
use crate::{
    domain::{redact, text::clip},
    mcp::{
        connection::Connection,
        lines::{MAX_MESSAGE_MIB, MAX_MESSAGE_SIZE},
        protocol::EVENT_STREAM,
    },
    wire::json::{repair, utf8_lossy},
};

const DEFAULT_RESUME_DELAY: Duration = Duration::from_secs(1);
const MIN_RESUME_DELAY: Duration = Duration::from_millis(50);

/// How much of an unexpected body is quoted in an error.
const MAX_QUOTED_BODY: usize = 200;

/// Where an event stream can be resumed, and how long the server wants us to wait before that.
#[derive(Default)]
pub struct ResumePoint {
    pub last_event_id: Option<String>,
    requested_delay: Option<Duration>,
}

impl ResumePoint {
    fn delay(&self) -> Duration {
        let delay = self.requested_delay.unwrap_or(DEFAULT_RESUME_DELAY);
        delay.max(MIN_RESUME_DELAY)
    }
}

/// Why the reading of an event stream stopped.
pub enum StreamEnd {
    Answered,
    Closed,
}

/// Delivers the messages in a server's responses to the connection.
pub struct ResponseReader<'a> {
    client: &'a HttpClient,
    connection: &'a Connection,
}

impl<'a> ResponseReader<'a> {
    pub fn new(client: &'a HttpClient, connection: &'a Connection) -> Self {
        Self { client, connection }
    }

    /// Delivers messages up to and including the answer to the request `id`.
    pub async fn read_answer(&self, response: Response, id: &Value) -> Result<()> {
        if is_event_stream(&response) {
            self.read_answer_from_stream(response, id).await
        } else {
            self.read_answer_from_body(response, id).await
        }
    }

    async fn read_answer_from_body(&self, response: Response, id: &Value) -> Result<()> {
        let status = response.status();
        let limited_body = Limited::new(reqwest::Body::from(response), MAX_MESSAGE_SIZE);
        let body = match limited_body.collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) => bail!("its answer broke off, or passed {MAX_MESSAGE_MIB} MiB: {error}"),
        };
        if !is_answer_to(&body, id) {
            let text = String::from_utf8_lossy(&body);
            bail!(
                "HTTP {status}: {}",
                clip(&redact::text(&text), MAX_QUOTED_BODY)
            );
        }
        self.deliver(body).await;
        Ok(())
    }

    /// A server may end a stream before the answer, and continue in a new one when we ask for it.
    async fn read_answer_from_stream(&self, mut stream: Response, id: &Value) -> Result<()> {
        let mut resume = ResumePoint::default();
        loop {
            let error = match self.read_events(stream, Some(id), &mut resume).await {
                Ok(StreamEnd::Answered) => return Ok(()),
                Ok(StreamEnd::Closed) => anyhow!("its event stream ended with no answer"),
                Err(error) => error,
            };
            let Some(last_event_id) = &resume.last_event_id else {
                return Err(error);
            };
            sleep(resume.delay()).await;
            stream = match self.client.get_events(Some(last_event_id)).await {
                Ok(response) if is_event_stream(&response) => response,
                _ => return Err(error),
            };
        }
    }

    /// Delivers a stream's messages until it ends, or until the answer to `awaited_id` has come.
    pub async fn read_events(
        &self,
        stream: Response,
        awaited_id: Option<&Value>,
        resume: &mut ResumePoint,
    ) -> Result<StreamEnd> {
        let bytes_since_last_event = AtomicUsize::new(0);
        let mut unfinished = BytesMut::new();
        let chunks = stream.bytes_stream().map(|chunk| {
            let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
            if bytes_since_last_event.fetch_add(chunk.len(), Relaxed) >= MAX_MESSAGE_SIZE {
                return Err(io::Error::other("an event is too large"));
            }
            Ok(as_valid_utf8(chunk, &mut unfinished))
        });
        let mut events = pin!(SseStream::from_bytes_stream(chunks));
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| anyhow!("its event stream broke: {error}"))?;
            bytes_since_last_event.store(0, Relaxed);
            if let Some(id) = event.id {
                resume.last_event_id = Some(id);
            }
            if let Some(millis) = event.retry {
                resume.requested_delay = Some(Duration::from_millis(millis));
            }
            let data = event.data.unwrap_or_default();
            if data.is_empty() {
                continue;
            }
            match event.event.as_deref() {
                Some("endpoint") => self.client.set_legacy_endpoint(&data)?,
                None | Some("" | "message") => {
                    let answered = awaited_id.is_some_and(|id| is_answer_to(data.as_bytes(), id));
                    self.deliver(data.into()).await;
                    if answered {
                        return Ok(StreamEnd::Answered);
                    }
                }
                Some(_) => {}
            }
        }
        Ok(StreamEnd::Closed)
    }

    async fn deliver(&self, message: Bytes) {
        if let Some(version) = negotiated_version(&message) {
            self.client.set_negotiated_version(version);
        }
        self.connection.receive(message).await;
    }
}

pub fn is_event_stream(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE);
    response.status().is_success()
        && content_type.is_some_and(|value| value.as_bytes().starts_with(EVENT_STREAM.as_bytes()))
}

/// Replaces invalid UTF-8, at which the parser of events would give up the whole stream. What may
/// be the start of a character is kept in `unfinished` for the next chunk.
fn as_valid_utf8(chunk: Bytes, unfinished: &mut BytesMut) -> Bytes {
    if unfinished.is_empty() && matches!(utf8_lossy(&chunk), Cow::Borrowed(_)) {
        return chunk;
    }
    let chunk_start = unfinished.len();
    unfinished.extend_from_slice(&chunk);
    let Some(last_ascii) = chunk.iter().rposition(u8::is_ascii) else {
        return Bytes::new();
    };
    let finished = unfinished.split_to(chunk_start + last_ascii + 1);
    utf8_lossy(&finished).into_owned().into()
}

fn is_answer_to(message: &[u8], id: &Value) -> bool {
    #[derive(Default, Deserialize)]
    struct Envelope {
        id: Option<Value>,
        method: Option<String>,
    }

    let envelope: Envelope = serde_json::from_slice(message).unwrap_or_default();
    envelope.method.is_none() && envelope.id.as_ref() == Some(id)
}

/// The revision that the server has chosen, if `message` is its answer to `initialize`.
fn negotiated_version(message: &[u8]) -> Option<HeaderValue> {
    // This search spares nearly every other message from being parsed.
    memmem::find(message, br#""protocolVersion""#)?;
    let message: Value = serde_json::from_str(&repair(message)).ok()?;
    // rmcp sends `initialize`, and only its requests have numbers as ids.
    if !message["id"].is_number() {
        return None;
    }
    message["result"]["protocolVersion"].as_str()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_invalid_utf8_is_replaced_wherever_the_chunks_end() {
        let sent = ["data: 😀é".as_bytes(), b"\xf0\x9f\n\n"].concat();
        for size in 1..=sent.len() {
            let mut unfinished = BytesMut::new();
            let chunks = sent.chunks(size).map(Bytes::copy_from_slice);
            let read = chunks.flat_map(|chunk| as_valid_utf8(chunk, &mut unfinished));
            assert_eq!(read.collect::<Vec<_>>(), "data: 😀é\u{fffd}\n\n".as_bytes());
        }
    }
}
