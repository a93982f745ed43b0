//! An HTTP response that carries our messages as server-sent events.

use std::{borrow::Cow, future::ready, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE};
use tokio::{sync::mpsc, time::timeout};

use super::client::ClientSender;
use crate::{
    domain::json::on_one_line,
    http::response::{Response, streamed, with_headers},
    mcp::protocol::EVENT_STREAM,
};

/// Clients and proxies give up on a stream that is silent for minutes.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(20);
const KEEP_ALIVE_COMMENT: &[u8] = b":\n\n";

/// How many messages may wait for the client to read them.
const QUEUE_LENGTH: usize = 16;

/// A stream of the text `opening`, and then of an event for each message that `producer` sends.
/// The producer runs as part of the body, so it is dropped when the client disconnects.
pub fn event_stream<F>(opening: String, producer: impl FnOnce(ClientSender) -> F) -> Response
where
    F: Future<Output = ()> + Send + 'static,
{
    let (outgoing, messages) = mpsc::channel(QUEUE_LENGTH);
    let events = stream::unfold(messages, |mut messages| async move {
        let chunks = next_event(&mut messages).await?;
        Some((stream::iter(chunks), messages))
    });
    // This stream yields nothing. Polling it runs the producer.
    let run_producer = producer(outgoing)
        .into_stream()
        .filter_map(|()| ready(None));
    let chunks = stream::iter([opening.into()])
        .chain(stream::select(events.flatten(), run_producer))
        .map(Ok);
    with_headers(
        Response::new(streamed(chunks)),
        [(CONTENT_TYPE, EVENT_STREAM), (CACHE_CONTROL, "no-cache")],
    )
}

/// The chunks to write next, or `None` after the last message.
async fn next_event(messages: &mut mpsc::Receiver<Bytes>) -> Option<Vec<Bytes>> {
    match timeout(KEEP_ALIVE_INTERVAL, messages.recv()).await {
        Ok(message) => message.map(message_event),
        Err(_elapsed) => Some(vec![Bytes::from_static(KEEP_ALIVE_COMMENT)]),
    }
}

/// The message stays a chunk of its own, so that it keeps its share of the quota until it is
/// written.
fn message_event(message: Bytes) -> Vec<Bytes> {
    let data = match on_one_line(&message) {
        Cow::Borrowed(_) => message,
        Cow::Owned(line) => line.into(),
    };
    vec![
        Bytes::from_static(b"event: message\ndata: "),
        data,
        Bytes::from_static(b"\n\n"),
    ]
}
