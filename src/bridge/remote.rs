//! MCP over HTTP: Streamable HTTP in every revision, and the SSE transport of 2024-11-05.
//! Messages stay raw, as on a pipe.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, TryStreamExt, future::abortable, stream::FuturesUnordered};
use http_body_util::{BodyExt, Limited};
use reqwest::{
    Client, Response, StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
    redirect,
};
use serde_json::{Value, json};
use sse_stream::SseStream;
use tokio::sync::{Notify, mpsc};
use url::Url;

use super::{connection::Connection, lines::MAX_MESSAGE};
use crate::{config::desired::Text, host::lock, rules::text::clip};

const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";

/// The server's tools. From 2026-07-28, their schemas name arguments that go into headers too.
pub type Tools = Arc<Mutex<Arc<Vec<Value>>>>;

pub struct Remote {
    client: Client,
    /// Where messages are posted. The old transport announces another.
    url: Mutex<Url>,
    /// The session and the revision, once the handshake has settled them.
    learnt: Mutex<HeaderMap>,
    announced: Notify,
    tools: Tools,
}

impl Remote {
    pub fn new(url: &Url, headers: &BTreeMap<String, Text>, tools: Tools) -> Result<Self> {
        let mut defaults = HeaderMap::new();
        for (name, text) in headers {
            let (name, value) = (HeaderName::try_from(name)?, text.expose().map_err(|why| anyhow!(why))?);
            let bare_token = name == AUTHORIZATION && matches!(text, Text::Secret(_)) && !value.contains(' ');
            let value = HeaderValue::try_from(format!("{}{value}", if bare_token { "Bearer " } else { "" }));
            defaults.insert(&name, value.with_context(|| format!("the header {name} is not valid"))?);
        }
        // The headers are secret, so they never follow a redirect to somewhere else.
        let origin = url.origin();
        let same_origin = redirect::Policy::custom(move |attempt| {
            if attempt.url().origin() == origin && attempt.previous().len() < 5 {
                attempt.follow()
            } else {
                attempt.stop()
            }
        });
        let client = crate::host::http_client(url).default_headers(defaults).redirect(same_origin).build()?;
        Ok(Self { client, url: Mutex::new(url.clone()), learnt: Mutex::default(), announced: Notify::new(), tools })
    }

    /// Carries a connection until the server is out of reach, and says why it is.
    pub async fn carry(&self, mut outgoing: mpsc::Receiver<String>, connection: &Connection) -> String {
        let mut posts = FuturesUnordered::new();
        let mut in_flight = HashMap::new();
        loop {
            tokio::select! {
                Some(line) = outgoing.recv() => {
                    let message: Value = serde_json::from_str(&line).unwrap_or_default();
                    if message["method"] == "notifications/cancelled" {
                        in_flight.remove(&message["params"]["requestId"]).inspect(futures::future::AbortHandle::abort);
                    }
                    let id = message["id"].clone();
                    let (post, handle) = abortable(self.post(line, message, connection));
                    in_flight.insert(id.clone(), handle);
                    posts.push(async move { (id, post.await) });
                }
                Some((id, outcome)) = posts.next() => {
                    in_flight.remove(&id);
                    if let Ok(Err(error)) = outcome {
                        return format!("{error:#}");
                    }
                }
                else => return "it was closed".into(),
            }
        }
    }

    /// An error here ends the connection; a failure of one request only answers that request.
    async fn post(&self, line: String, message: Value, connection: &Connection) -> Result<()> {
        let method = message["method"].as_str().unwrap_or_default();
        let response = self.send(line.clone(), &message).await?;
        let status = response.status();
        if method == "initialize" && matches!(status, StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) {
            let stream = self.listen().await?.error_for_status().map_err(reqwest::Error::without_url)?;
            let again = async {
                self.announced.notified().await;
                self.send(line, &message).await.map(drop)
            };
            let ended =
                async { self.read(stream, connection).await.and(Err::<(), _>(anyhow!("its event stream ended"))) };
            return tokio::try_join!(ended, again).map(drop);
        }
        let expired = status == StatusCode::NOT_FOUND && lock(&self.learnt).contains_key(SESSION);
        ensure!(!expired && status != StatusCode::UNAUTHORIZED, "it answered HTTP {status}");
        if let Some(session) = response.headers().get(SESSION) {
            lock(&self.learnt).insert(SESSION, session.clone());
        }
        let outcome = self.read(response, connection).await;
        if method == "notifications/initialized" {
            // A server that sends nothing by itself refuses this stream.
            while let Some(stream) = self.listen().await.ok().filter(is_event_stream) {
                let _ = self.read(stream, connection).await;
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        } else if !message["id"].is_null() && !method.is_empty() && status != StatusCode::ACCEPTED {
            // If the real answer came, this one finds nobody waiting.
            let why =
                outcome.map_or_else(|error| format!("{error:#}"), |()| "its response ended with no answer".into());
            let error = json!({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32603, "message": why}});
            if message["id"].is_string() || !status.is_success() {
                connection.receive(error.to_string().into()).await;
            }
        }
        Ok(())
    }

    async fn send(&self, line: String, message: &Value) -> Result<Response> {
        let request = self.client.post(lock(&self.url).clone()).headers(lock(&self.learnt).clone());
        let request =
            request.header(ACCEPT, "application/json, text/event-stream").header(CONTENT_TYPE, "application/json");
        let request = request.headers(self.mirrored(message).unwrap_or_default());
        Ok(request.body(line).send().await.map_err(reqwest::Error::without_url)?)
    }

    async fn listen(&self) -> Result<Response> {
        let request = self.client.get(lock(&self.url).clone()).headers(lock(&self.learnt).clone());
        Ok(request.header(ACCEPT, "text/event-stream").send().await.map_err(reqwest::Error::without_url)?)
    }

    async fn read(&self, response: Response, connection: &Connection) -> Result<()> {
        if !is_event_stream(&response) {
            let status = response.status();
            let body = Limited::new(reqwest::Body::from(response), MAX_MESSAGE).collect().await;
            let body = body
                .map_err(|error| anyhow!("its answer broke off, or passed {} MiB: {error}", MAX_MESSAGE >> 20))?
                .to_bytes();
            if !status.is_success() && serde_json::from_slice::<Value>(&body).map_or(true, |body| body["id"].is_null())
            {
                bail!("HTTP {status}: {}", clip(&String::from_utf8_lossy(&body), 200));
            }
            self.deliver(body, connection).await;
            return Ok(());
        }
        let unread = std::sync::atomic::AtomicUsize::new(0);
        let bounded = response.bytes_stream().map(|chunk| {
            let chunk = chunk.map_err(|error| std::io::Error::other(error.without_url()))?;
            let within = unread.fetch_add(chunk.len(), std::sync::atomic::Ordering::Relaxed) < MAX_MESSAGE;
            within.then_some(chunk).ok_or_else(|| std::io::Error::other("an event is too large"))
        });
        let mut events = std::pin::pin!(SseStream::from_bytes_stream(bounded));
        while let Some(event) = events.try_next().await.map_err(|error| anyhow!("its event stream broke: {error}"))? {
            unread.store(0, std::sync::atomic::Ordering::Relaxed);
            match (event.event.as_deref(), event.data) {
                (Some("endpoint"), Some(path)) => {
                    let mut url = lock(&self.url);
                    *url = url
                        .join(&path)
                        .ok()
                        .filter(|to| to.origin() == url.origin())
                        .context("it named a foreign endpoint")?;
                    self.announced.notify_one();
                }
                (_, Some(data)) => self.deliver(data.into(), connection).await,
                _ => {}
            }
        }
        Ok(())
    }

    async fn deliver(&self, message: bytes::Bytes, connection: &Connection) {
        if !lock(&self.learnt).contains_key(VERSION) && memchr::memmem::find(&message, b"protocolVersion").is_some() {
            let message: Value = serde_json::from_slice(&message).unwrap_or_default();
            let version = message["result"]["protocolVersion"].as_str().and_then(|version| version.parse().ok());
            version.map(|version| lock(&self.learnt).insert(VERSION, version));
        }
        connection.receive(message).await;
    }

    /// The headers in which a request of 2026-07-28 or later repeats parts of its body.
    fn mirrored(&self, message: &Value) -> Option<HeaderMap> {
        let params = &message["params"];
        let version = params["_meta"].get(super::session::VERSION_KEY)?;
        let name = params.get("name").or(params.get("uri")).unwrap_or(&Value::Null);
        let mut pairs =
            vec![(VERSION.into(), version), ("mcp-method".into(), &message["method"]), ("mcp-name".into(), name)];
        let tools = lock(&self.tools).clone();
        let mut nodes: Vec<_> = tools
            .iter()
            .filter(|tool| tool["name"] == *name)
            .map(|tool| (&tool["inputSchema"], &params["arguments"]))
            .collect();
        while let Some((schema, value)) = nodes.pop() {
            pairs.extend(schema["x-mcp-header"].as_str().map(|header| (format!("mcp-param-{header}"), value)));
            nodes.extend(
                schema["properties"].as_object().into_iter().flatten().map(|(key, inner)| (inner, &value[key])),
            );
        }
        let header = |(name, value): (String, &Value)| {
            let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
            let plain =
                text.trim() == text && !text.starts_with("=?") && text.bytes().all(|byte| (0x20..0x7f).contains(&byte));
            let text = if plain { text } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) };
            Some((name.parse::<HeaderName>().ok()?, text.parse::<HeaderValue>().ok()?))
        };
        Some(pairs.into_iter().filter(|(_, value)| !value.is_null()).filter_map(header).collect())
    }
}

fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE);
    response.status().is_success() && kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}
