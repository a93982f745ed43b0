//! Reads a server's responses, which are one message or an event stream of them.

use std::{
    io,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, Limited};
use reqwest::{Response, header::CONTENT_TYPE};
use serde::Deserialize;
use serde_json::Value;
use sse_stream::SseStream;

use super::{Remote, VERSION};
use crate::{
    domain::{sync::lock, text::clip},
    mcp::{connection::Connection, lines::MAX_MESSAGE},
};

/// Where an event stream can be taken up again, and after what pause.
#[derive(Default)]
pub struct Place {
    pub event: Option<String>,
    pub retry: Option<Duration>,
}

#[derive(Default, Deserialize)]
struct Envelope {
    id: Option<Value>,
    method: Option<String>,
}

pub fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE);
    response.status().is_success()
        && kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

fn answers(message: &[u8], id: &Value) -> bool {
    let envelope: Envelope = serde_json::from_slice(message).unwrap_or_default();
    envelope.method.is_none() && envelope.id.as_ref() == Some(id)
}

impl Remote {
    /// Reads up to the answer to the request `id`. Servers may end a stream early, and go on in another.
    pub(super) async fn await_answer(
        &self,
        response: Response,
        id: &Value,
        connection: &Connection,
    ) -> Result<()> {
        if !is_event_stream(&response) {
            let status = response.status();
            let body = Limited::new(reqwest::Body::from(response), MAX_MESSAGE)
                .collect()
                .await;
            let broken = |error| {
                anyhow!(
                    "its answer broke off, or passed {} MiB: {error}",
                    MAX_MESSAGE >> 20
                )
            };
            let body = body.map_err(broken)?.to_bytes();
            if !answers(&body, id) {
                bail!(
                    "HTTP {status}: {}",
                    clip(&String::from_utf8_lossy(&body), 200)
                );
            }
            self.deliver(body, connection).await;
            return Ok(());
        }
        let (mut stream, mut place) = (response, Place::default());
        loop {
            let why = match self.read_events(stream, id, &mut place, connection).await {
                Ok(true) => return Ok(()),
                Ok(false) => anyhow!("its event stream ended with no answer"),
                Err(error) => error,
            };
            if place.event.is_none() {
                return Err(why);
            }
            tokio::time::sleep(
                place
                    .retry
                    .unwrap_or(Duration::from_secs(1))
                    .max(Duration::from_millis(50)),
            )
            .await;
            stream = self
                .listen(&place)
                .await
                .ok()
                .filter(is_event_stream)
                .ok_or(why)?;
        }
    }

    /// Delivers a stream's messages, and says whether the answer to `id` was among them.
    pub(super) async fn read_events(
        &self,
        stream: Response,
        id: &Value,
        place: &mut Place,
        connection: &Connection,
    ) -> Result<bool> {
        let unread = AtomicUsize::new(0);
        let bounded = stream.bytes_stream().map(|chunk| {
            let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
            let within = unread.fetch_add(chunk.len(), Relaxed) < MAX_MESSAGE;
            within
                .then_some(chunk)
                .ok_or_else(|| io::Error::other("an event is too large"))
        });
        let mut events = std::pin::pin!(SseStream::from_bytes_stream(bounded));
        while let Some(event) = events
            .try_next()
            .await
            .map_err(|error| anyhow!("its event stream broke: {error}"))?
        {
            unread.store(0, Relaxed);
            place.event = event.id.or(place.event.take());
            place.retry = event.retry.map(Duration::from_millis).or(place.retry);
            match (
                event.event.as_deref(),
                event.data.filter(|data| !data.is_empty()),
            ) {
                (Some("endpoint"), Some(path)) => {
                    let endpoint = self
                        .url
                        .join(&path)
                        .ok()
                        .filter(|to| to.origin() == self.url.origin());
                    self.endpoint.send_replace(Some(
                        endpoint.context("it named an endpoint on another origin")?,
                    ));
                }
                (None | Some("" | "message"), Some(message)) => {
                    let done = answers(message.as_bytes(), id);
                    self.deliver(message.into(), connection).await;
                    if done {
                        return Ok(true);
                    }
                }
                _ => {}
            }
        }
        Ok(false)
    }

    async fn deliver(&self, message: Bytes, connection: &Connection) {
        if memchr::memmem::find(&message, br#""protocolVersion""#).is_some() {
            let message: Value = serde_json::from_slice(&message).unwrap_or_default();
            let version = message["result"]["protocolVersion"]
                .as_str()
                .filter(|_| message["id"].is_number());
            if let Some(version) = version.and_then(|version| version.parse().ok()) {
                lock(&self.learnt).insert(VERSION, version);
            }
        }
        connection.receive(message).await;
    }
}
