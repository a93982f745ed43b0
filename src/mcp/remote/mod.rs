//! MCP over HTTP: Streamable HTTP in every revision, and the SSE transport of 2024-11-05.
//! Messages stay raw, as on a pipe.

mod mirror;
mod read;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Instant,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::{
    StreamExt,
    future::{AbortHandle, abortable},
    stream::FuturesUnordered,
};
use reqwest::{
    Client, Response, StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
    redirect,
};
use serde_json::{Value, json};
use tokio::sync::{Notify, RwLock, mpsc, watch};
use url::Url;

pub use self::mirror::header_arguments;
use self::read::{Place, is_event_stream};
use super::{
    connection::{CallError, Connection},
    rpc,
};
use crate::{
    config::desired::Text,
    domain::{redact, sync::lock},
    policy::backoff::Restarts,
};

const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";

/// The server's tools. From 2026-07-28, their schemas name arguments that go into headers too.
pub type Tools = Arc<Mutex<Arc<Vec<Value>>>>;

pub struct Remote {
    client: Client,
    url: Url,
    /// Where the old transport has told us to post.
    endpoint: watch::Sender<Option<Url>>,
    /// The session and the revision, once the handshake has settled them.
    learnt: Mutex<HeaderMap>,
    /// Other requests wait while it is sent.
    handshake: RwLock<Handshake>,
    /// A session has begun.
    opened: Notify,
    tools: Tools,
}

#[derive(Default)]
struct Handshake {
    /// Kept for a new session.
    messages: Vec<Value>,
    /// The call that was sending them again has been cancelled.
    broken_off: bool,
}

impl Remote {
    pub fn new(url: &Url, headers: &BTreeMap<String, Text>, tools: Tools) -> Result<Self> {
        let mut defaults = HeaderMap::new();
        for (name, text) in headers {
            let (name, value) = (
                HeaderName::try_from(name)?,
                text.expose().map_err(|why| anyhow!(why))?,
            );
            let bare_token =
                name == AUTHORIZATION && matches!(text, Text::Secret(_)) && !value.contains(' ');
            let value = HeaderValue::try_from(format!(
                "{}{value}",
                if bare_token { "Bearer " } else { "" }
            ));
            defaults.insert(
                &name,
                value.with_context(|| format!("the header {name} is not valid"))?,
            );
        }
        // The headers are secret, so they never follow a redirect to somewhere else. Other statuses
        // would turn a POST into a GET.
        let origin = url.origin();
        let same_origin = redirect::Policy::custom(move |attempt| {
            if matches!(attempt.status().as_u16(), 307 | 308)
                && attempt.url().origin() == origin
                && attempt.previous().len() < 5
            {
                attempt.follow()
            } else {
                attempt.stop()
            }
        });
        let client = crate::http::client::builder_for(url)
            .default_headers(defaults)
            .redirect(same_origin)
            .build()?;
        let (endpoint, learnt, handshake, opened) = Default::default();
        Ok(Self {
            client,
            url: url.clone(),
            endpoint,
            learnt,
            handshake,
            opened,
            tools,
        })
    }

    /// Carries a connection until the server is out of reach, and says why it is.
    pub async fn carry(
        &self,
        mut outgoing: mpsc::Receiver<String>,
        connection: &Connection,
    ) -> String {
        let mut posts = FuturesUnordered::new();
        let mut in_flight = HashMap::new();
        let mut unasked = std::pin::pin!(self.hear_unasked(connection));
        loop {
            tokio::select! {
                Some(line) = outgoing.recv() => {
                    let message: Value = match serde_json::from_str(&line) {
                        Ok(message) => message,
                        Err(error) => {
                            connection.fail_by_scanning(line.as_bytes(), &format!("the call could not be sent: {error}"));
                            continue;
                        }
                    };
                    if message["method"] == "notifications/cancelled" {
                        in_flight.remove(&message["params"]["requestId"]).inspect(AbortHandle::abort);
                        // With no handshake, hanging up is all there is to it.
                        if !lock(&self.learnt).contains_key(VERSION) {
                            continue;
                        }
                    }
                    let id = message["id"].clone();
                    let (post, handle) = abortable(self.post(line, message, connection));
                    in_flight.insert(id.clone(), handle);
                    posts.push(async move { (id, post.await) });
                }
                Some((id, outcome)) = posts.next() => {
                    in_flight.remove(&id);
                    if let Ok(Err(error)) = outcome {
                        if error.downcast_ref().is_some_and(reqwest::Error::is_connect) {
                            connection.fail(&id, CallError::NotSent(format!("the server is gone: {error:#}")));
                        }
                        return format!("{error:#}");
                    }
                }
                () = &mut unasked => {}
            }
        }
    }

    /// An error here ends the connection; a failure of one request only fails that request.
    async fn post(&self, line: String, message: Value, connection: &Connection) -> Result<()> {
        let (id, method) = (
            &message["id"],
            message["method"].as_str().unwrap_or_default(),
        );
        let response = if matches!(method, "initialize" | "notifications/initialized") {
            let mut handshake = self.handshake.write().await;
            handshake.messages.push(message.clone());
            self.send(line.clone(), &message).await?
        } else {
            self.send_in_session(&line, &message, connection).await?
        };
        let status = response.status();
        if method == "initialize"
            && matches!(
                status,
                StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED
            )
            && let Some(stream) =
                Some(self.listen(&Place::default()).await?).filter(is_event_stream)
        {
            return self.carry_old(stream, line, &message, connection).await;
        }
        if id.is_null()
            || method.is_empty()
            || (status.is_success() && self.endpoint.borrow().is_some())
        {
            return Ok(());
        }
        let Err(error) = self.await_answer(response, id, connection).await else {
            return Ok(());
        };
        // Only a 4xx says that the server has not acted.
        if status.is_client_error() || !id.is_string() {
            let error = rpc::error(rpc::INTERNAL_ERROR, &format!("{error:#}"));
            connection
                .receive(
                    json!({"jsonrpc": "2.0", "id": id, "error": error})
                        .to_string()
                        .into(),
                )
                .await;
        } else {
            let why = format!("the server did not answer: {error:#}");
            connection.fail(id, CallError::Lost(redact::text(&why).into()));
        }
        Ok(())
    }

    /// The transport of 2024-11-05: one stream names where to post, and carries every answer.
    async fn carry_old(
        &self,
        stream: Response,
        line: String,
        initialize: &Value,
        connection: &Connection,
    ) -> Result<()> {
        let again = async {
            self.endpoint.subscribe().wait_for(Option::is_some).await?;
            self.send(line, initialize)
                .await?
                .error_for_status()
                .map_err(reqwest::Error::without_url)?;
            Ok(())
        };
        let ended = async {
            self.read_events(stream, &Value::Null, &mut Place::default(), connection)
                .await?;
            Err::<(), _>(anyhow!("its event stream ended"))
        };
        tokio::try_join!(ended, again).map(drop)
    }

    /// A server that has forgotten our session has not acted, so the message is sent again in a new
    /// one. MCP has it answer 404, and many answer 400.
    async fn send_in_session(
        &self,
        line: &str,
        message: &Value,
        connection: &Connection,
    ) -> Result<Response> {
        let session = || lock(&self.learnt).get(SESSION).cloned();
        ensure!(
            !self.handshake.read().await.broken_off,
            "a new session was left unfinished"
        );
        let (used, response) = (session(), self.send(line.into(), message).await?);
        let forgotten = used.is_some()
            && matches!(
                response.status(),
                StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST
            );
        if !forgotten || !message["id"].is_string() {
            return Ok(response);
        }
        let mut handshake = self.handshake.write().await;
        let renews = session() == used;
        if renews {
            handshake.broken_off = true;
            for step in &handshake.messages {
                let response = self.send(step.to_string(), step).await?;
                ensure!(
                    response.status().is_success(),
                    "it refused a new session with HTTP {}",
                    response.status()
                );
                if let Some(id) = step.get("id") {
                    self.await_answer(response, id, connection).await?;
                }
            }
            handshake.broken_off = false;
        }
        drop(handshake);
        let response = self.send(line.into(), message).await?;
        if renews && response.status().is_success() {
            // It may be another version of the server by now.
            connection.lists_changed.notify_one();
        }
        Ok(response)
    }

    async fn send(&self, line: String, message: &Value) -> Result<Response> {
        let url = self
            .endpoint
            .borrow()
            .clone()
            .unwrap_or_else(|| self.url.clone());
        let learnt = if message["method"] == "initialize" {
            HeaderMap::new()
        } else {
            lock(&self.learnt).clone()
        };
        let mirrored = mirror::headers(message, &lock(&self.tools)).unwrap_or_default();
        let request = self
            .client
            .post(url)
            .headers(learnt)
            .headers(mirrored)
            .header(CONTENT_TYPE, "application/json");
        let request = request
            .header(ACCEPT, "application/json, text/event-stream")
            .body(line);
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        match response.status() {
            status @ StatusCode::UNAUTHORIZED => {
                bail!("it answered HTTP {status}; check the skill's `headers`")
            }
            status if status.is_redirection() => {
                bail!("it answered HTTP {status}; set `url` to where that leads")
            }
            _ => {}
        }
        match (message["method"].as_str(), response.headers().get(SESSION)) {
            (Some("initialize"), Some(session)) => {
                drop(lock(&self.learnt).insert(SESSION, session.clone()))
            }
            (Some("notifications/initialized"), _) if self.endpoint.borrow().is_none() => {
                self.opened.notify_one()
            }
            _ => {}
        }
        Ok(response)
    }

    async fn listen(&self, place: &Place) -> Result<Response> {
        let mut request = self
            .client
            .get(self.url.clone())
            .headers(lock(&self.learnt).clone());
        if let Some(event) = &place.event {
            request = request.header("last-event-id", event);
        }
        Ok(request
            .header(ACCEPT, "text/event-stream")
            .send()
            .await
            .map_err(reqwest::Error::without_url)?)
    }

    /// Keeps open, in each session, the stream of messages that belong to no request. Never ends.
    async fn hear_unasked(&self, connection: &Connection) {
        let hear = || async {
            let (mut place, mut restarts) = (Place::default(), Restarts::default());
            loop {
                let began = Instant::now();
                match self.listen(&place).await {
                    Ok(stream) if is_event_stream(&stream) => {
                        let _ = self
                            .read_events(stream, &Value::Null, &mut place, connection)
                            .await;
                    }
                    // A server that sends nothing by itself refuses this stream.
                    Ok(refusal)
                        if !refusal.status().is_server_error()
                            && refusal.status() != StatusCode::CONFLICT =>
                    {
                        break;
                    }
                    _ => {}
                }
                tokio::time::sleep(restarts.pause(began.elapsed())).await;
                // News may have been missed, and asking shows whether the server and the session are still there.
                connection.lists_changed.notify_one();
            }
            std::future::pending::<()>().await
        };
        self.opened.notified().await;
        loop {
            tokio::select! {
                () = hear() => {}
                () = self.opened.notified() => {}
            }
        }
    }
}
