//! MCP clients over Streamable HTTP, each with a session and a kept-alive connection of its own.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{HeaderMap, Request, client::conn::http1, header::HeaderValue};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
};

use super::{Echo, INITIALIZED, Load, PROTOCOL, Sample, initialize, request, runtime};
use crate::{harness::TOKEN, report::typical};

pub type Sender = http1::SendRequest<Full<Bytes>>;

pub async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> Result<Sender> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}

pub async fn dial(address: impl tokio::net::ToSocketAddrs) -> Result<Sender> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    handshake(stream).await
}

pub enum Address {
    Port(u16),
    Socket(PathBuf),
}

pub struct Clients {
    address: Address,
    path: &'static str,
    /// Each client's headers.
    sessions: Vec<HeaderMap>,
}

/// A refusal by HTTP status, such as of a large body.
#[derive(Debug, thiserror::Error)]
#[error("refused ({0})")]
pub struct Refused(pub u16);

impl Clients {
    pub fn new(address: Address, path: &'static str) -> Self {
        Self {
            address,
            path,
            sessions: vec![],
        }
    }

    async fn connect(&self) -> Result<Sender> {
        match &self.address {
            Address::Port(port) => dial(("127.0.0.1", *port)).await,
            Address::Socket(path) => handshake(UnixStream::connect(path).await?).await,
        }
    }

    /// Returns the response's headers and its JSON-RPC message.
    async fn post(
        &self,
        sender: &mut Sender,
        headers: &HeaderMap,
        body: String,
    ) -> Result<(HeaderMap, Bytes)> {
        let mut request = Request::post(self.path).body(body.into())?;
        *request.headers_mut() = headers.clone();
        sender.ready().await?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        ensure!(head.status.is_success(), Refused(head.status.as_u16()));
        let mut body = body.collect().await?.to_bytes();
        if head
            .headers
            .get("content-type")
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
        {
            let at = memchr::memmem::find(&body, b"data: {")
                .context("an event stream with no message")?;
            let message = body.slice(at + "data: ".len()..);
            body = message.slice(..memchr::memchr(b'\n', &message).unwrap_or(message.len()));
        }
        Ok((head.headers, body))
    }

    async fn open_sessions(&mut self, count: usize) -> Result<()> {
        while self.sessions.len() < count {
            let mut sender = self.connect().await?;
            let mut headers = HeaderMap::new();
            let port = if let Address::Port(port) = self.address {
                port
            } else {
                80
            };
            headers.insert("host", format!("127.0.0.1:{port}").parse()?);
            headers.insert("authorization", format!("Bearer {TOKEN}").parse()?);
            headers.insert("content-type", HeaderValue::from_static("application/json"));
            headers.insert(
                "accept",
                HeaderValue::from_static("application/json, text/event-stream"),
            );
            let (answered, _) = self.post(&mut sender, &headers, initialize()).await?;
            headers.insert("mcp-protocol-version", HeaderValue::from_static(PROTOCOL));
            answered
                .get("mcp-session-id")
                .map(|id| headers.insert("mcp-session-id", id.clone()));
            self.post(&mut sender, &headers, INITIALIZED.into()).await?;
            self.sessions.push(headers);
        }
        Ok(())
    }

    pub fn load(&mut self, echo: &Echo, load: Load) -> Result<Sample> {
        let work = async {
            self.open_sessions(load.clients).await?;
            let senders =
                futures::future::try_join_all((0..load.clients).map(|_| self.connect())).await?;
            let this = &*self;
            let began = Instant::now();
            let client = async |(mut sender, headers)| {
                let mut times = Vec::new();
                while times.is_empty() || began.elapsed() < load.span {
                    let ((id, call), sent) = (echo.call(), Instant::now());
                    let (_, answer) = this.post(&mut sender, headers, call).await?;
                    times.push(sent.elapsed().as_secs_f64());
                    ensure!(echo.answered(&answer)? == id, "the answer to another call");
                }
                Ok(times)
            };
            let times =
                futures::future::try_join_all(senders.into_iter().zip(&this.sessions).map(client))
                    .await?;
            Ok(Sample::of(times.concat(), began.elapsed()))
        };
        runtime().block_on(async { tokio::time::timeout(Duration::from_secs(60), work).await? })
    }

    /// The time of a `tools/list`, which must hold `count` echo tools.
    pub fn list(&mut self, count: usize) -> f64 {
        let runtime = runtime();
        runtime.block_on(self.open_sessions(1)).unwrap();
        let mut sender = runtime.block_on(self.connect()).unwrap();
        typical(51, || {
            let list = request("tools/list", json!({}));
            let began = Instant::now();
            let (_, answer) = runtime
                .block_on(self.post(&mut sender, &self.sessions[0], list))
                .unwrap();
            let seconds = began.elapsed().as_secs_f64();
            let answer: Value = serde_json::from_slice(&answer).unwrap();
            let names = answer["result"]["tools"]
                .as_array()
                .unwrap()
                .iter()
                .map(|tool| tool["name"].as_str().unwrap());
            assert_eq!(names.filter(|name| name.contains("echo")).count(), count);
            seconds
        })
    }
}
