//! One request to the API, on a connection of its own.

use std::{marker::PhantomData, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use futures::{Stream, StreamExt};
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use sse_stream::SseStream;
use tokio::net::UnixStream;
use tokio_util::task::AbortOnDropHandle;

use super::error::ApiError;

const STOPPED: &str = "the daemon has stopped";
const OTHER_VERSION: &str = "the daemon may be of another version; restart it";

/// A response that is not an error. Its connection is closed when this is dropped.
pub struct Answer {
    response: Response<Incoming>,
    connection: AbortOnDropHandle<hyper::Result<()>>,
}

/// Server-sent events, each of which is one `T` as JSON.
pub struct EventStream<T> {
    events: SseStream<Incoming>,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
    item: PhantomData<T>,
}

/// Fails with an [`ApiError`] if the daemon answers with one.
pub async fn send(
    stream: UnixStream,
    request: Request<Full<Bytes>>,
    timeout: Duration,
) -> Result<Answer> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let connection = AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades()));
    let response = tokio::time::timeout(timeout, sender.send_request(request)).await;
    let Ok(response) = response else {
        let limit = humantime::format_duration(timeout);
        bail!("the daemon did not answer within {limit}");
    };
    let response = match response {
        Ok(response) => response,
        Err(error) if error.is_parse() => bail!("the answer was not HTTP: {OTHER_VERSION}"),
        Err(_) => bail!(STOPPED),
    };
    let status = response.status();
    let answer = Answer {
        response,
        connection,
    };
    if status.is_client_error() || status.is_server_error() {
        let body = answer.bytes().await?;
        match serde_json::from_slice::<ApiError>(&body) {
            Ok(error) => bail!(error),
            Err(_) => bail!(
                "the daemon answered {status}: {}",
                String::from_utf8_lossy(&body).trim()
            ),
        }
    }
    Ok(answer)
}

impl Answer {
    pub async fn bytes(self) -> Result<Bytes> {
        let body = self.response.into_body().collect().await;
        Ok(body.ok().context(STOPPED)?.to_bytes())
    }

    pub async fn json<T: DeserializeOwned>(self) -> Result<T> {
        serde_json::from_slice(&self.bytes().await?).context(OTHER_VERSION)
    }

    pub fn chunks(self) -> impl Stream<Item = hyper::Result<Bytes>> + use<> {
        let connection = self.connection;
        let chunks = self.response.into_body().into_data_stream();
        chunks.inspect(move |_| {
            let _open_until_the_end = &connection;
        })
    }

    pub fn events<T>(self) -> EventStream<T> {
        EventStream {
            events: SseStream::new(self.response.into_body()),
            _connection: self.connection,
            item: PhantomData,
        }
    }

    /// The socket itself, once the daemon has agreed to stop speaking HTTP on it.
    pub async fn into_socket(self) -> Result<UnixStream> {
        let upgraded = hyper::upgrade::on(self.response).await?;
        let parts = upgraded
            .downcast::<TokioIo<UnixStream>>()
            .map_err(|_| anyhow!("the connection is not a socket"))?;
        // The daemon says nothing on it until it is asked, so no bytes have been read ahead.
        Ok(parts.io.into_inner())
    }
}

impl<T: DeserializeOwned> EventStream<T> {
    /// The daemon never ends a stream that is still of use, so the end is an error. No event is
    /// lost if this future is dropped.
    pub async fn next(&mut self) -> Result<T> {
        loop {
            let event = self
                .events
                .next()
                .await
                .and_then(Result::ok)
                .context(STOPPED)?;
            if let Some(data) = event.data {
                return serde_json::from_str(&data).context(OTHER_VERSION);
            }
        }
    }
}
