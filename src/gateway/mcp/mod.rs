//! MCP towards clients, in every revision from 2024-11-05 on. A request is parsed and rebuilt;
//! a result is passed on as the server wrote it.

mod headers;
mod message;
mod news;
mod streams;
mod transport;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures::{Stream, future::OptionFuture};
use rmcp::model::{Implementation, ProtocolVersion};
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::message::Message;
use crate::{
    config::live::LiveConfig,
    domain::{ids::random_id, names::Name, sync::lock},
    http::{quota::Quotas, response::Response, server::Request},
    mcp::{Json, rpc},
    store::Store,
    tools::{Caller, Dispatcher, Relay},
};

/// Where messages go that are not the answer: progress, and news of changes.
type Notes = mpsc::Sender<Bytes>;

/// Every key starts with the group, so no client can reach another group's entry.
type Key = (Name, String);

/// A session is only a name that keeps one client's request ids apart from another's.
#[derive(Default)]
pub struct Sessions {
    /// Calls that can be cancelled, by group, and by session and id.
    calls: Mutex<HashMap<Key, CancellationToken>>,
    /// Where the messages of a 2024-11-05 client go, by group and session.
    inboxes: Mutex<HashMap<Key, mpsc::Sender<Held<Vec<u8>>>>>,
    subscribed: news::Subscribed,
}

/// An answer this small is never refused. Connections are limited, and so these are too.
const FREE_ANSWER: usize = 4 << 10;

/// Bytes that count against a quota while they live.
struct Held<T>(
    T,
    #[expect(dead_code, reason = "it is held to be dropped")] OwnedSemaphorePermit,
);

impl<T: AsRef<[u8]>> AsRef<[u8]> for Held<T> {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref()
    }
}

/// The group and the scope that a path names.
pub fn route(path: &str) -> Option<(&str, Option<String>)> {
    let rest = path.strip_prefix("/mcp/")?.trim_end_matches('/');
    Some(
        rest.split_once('/')
            .map_or((rest, None), |(group, scope)| (group, Some(scope.into()))),
    )
}

pub struct McpServer {
    dispatcher: Dispatcher,
    relay: Relay,
    config: LiveConfig,
    /// Changes when any bridge's state or lists do.
    bridges_changed: watch::Sender<()>,
    quotas: Arc<Quotas>,
    store: Store,
    sessions: Sessions,
}

impl McpServer {
    pub fn new(
        dispatcher: Dispatcher,
        relay: Relay,
        config: LiveConfig,
        bridges_changed: watch::Sender<()>,
        quotas: Arc<Quotas>,
        store: Store,
    ) -> Self {
        Self {
            dispatcher,
            relay,
            config,
            bridges_changed,
            quotas,
            store,
            sessions: Sessions::default(),
        }
    }
}

/// Answers one HTTP request to an MCP endpoint.
pub async fn serve_http(server: Arc<McpServer>, caller: Caller, request: Request) -> Response {
    server.serve_mcp(caller, request).await
}

/// Serves a client whose messages and ours each travel on one stream, until its messages have ended
/// and are all answered.
pub async fn serve_stream(
    server: Arc<McpServer>,
    caller: Caller,
    incoming: impl Stream<Item: AsRef<[u8]>>,
    outgoing: mpsc::Sender<Bytes>,
) {
    let client = Client {
        gateway: server,
        caller,
        session: random_id(),
    };
    client.converse(incoming, &outgoing).await;
}

/// One client of one endpoint.
#[derive(Clone)]
pub struct Client {
    pub gateway: Arc<McpServer>,
    pub caller: Caller,
    pub session: String,
}

/// Forgets a call when it is over.
struct InFlight<'a>(&'a Sessions, Key);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        lock(&self.0.calls).remove(&self.1);
    }
}

impl Client {
    /// The response, unless the message needs none.
    async fn answer(&self, message: &Message, notes: Option<&Notes>) -> Option<Bytes> {
        let sessions = &self.gateway.sessions;
        let key = |id: &str| (self.caller.group.clone(), [&self.session, " ", id].concat());
        let (Some(id), Some(method)) = (&message.id, &message.method) else {
            let id = message
                .params
                .request_id
                .as_ref()
                .filter(|_| message.is("notifications/cancelled"))?;
            lock(&sessions.calls).remove(&key(id.get()))?.cancel();
            return None;
        };
        let outcome = self.handle(method, message, notes);
        // With no session, an id may be any client's. Such a client cancels by hanging up.
        let in_flight = (!self.session.is_empty()).then(|| InFlight(sessions, key(id.get())));
        let cancelled = in_flight.as_ref().map(|InFlight(_, key)| {
            let cancelled = CancellationToken::new();
            lock(&sessions.calls).insert(key.clone(), cancelled.clone());
            cancelled
        });
        tokio::select! {
            biased;
            outcome = outcome => Some(self.charged(message, message.response(outcome))),
            Some(()) = OptionFuture::from(cancelled.as_ref().map(CancellationToken::cancelled)) => {
                // A stream can stay silent, as MCP asks; a plain HTTP request cannot.
                notes.is_none().then(|| message.response(Err(rpc::error(rpc::CANCELLED, "the request was cancelled"))))
            }
        }
    }

    /// Counts a large answer against the group's quota for as long as its bytes are held.
    fn charged(&self, message: &Message, answer: Bytes) -> Bytes {
        if answer.len() <= FREE_ANSWER {
            return answer;
        }
        let size = answer.len().try_into().unwrap_or(u32::MAX);
        match self.gateway.quotas.of(&self.caller.group).answer_bytes.clone().try_acquire_many_owned(size) {
            Ok(permit) => Bytes::from_owner(Held(answer, permit)),
            Err(_) => message.response(Err(rpc::error(
                rpc::INTERNAL_ERROR,
                "the request was carried out, but its answer was dropped: this group has too much unread",
            ))),
        }
    }

    async fn handle(
        &self,
        method: &str,
        message: &Message,
        notes: Option<&Notes>,
    ) -> Result<Json, Value> {
        message.check_meta()?;
        if method != "tools/call" {
            return Box::pin(self.handle_other(method, message, notes)).await;
        }
        let params = &message.params;
        let name = params
            .name
            .as_deref()
            .ok_or_else(|| rpc::error(rpc::INVALID_PARAMS, "a call needs a `name`"))?;
        let call = |progress| {
            self.gateway.dispatcher.call(
                &self.caller,
                name,
                params.arguments.as_ref().map(|raw| raw.get()),
                progress,
            )
        };
        let Some((token, notes)) = params.meta.progress_token.as_ref().zip(notes) else {
            return call(None).await;
        };
        // The server knows the call by a token of ours, so no client can hear another's progress.
        let (progress, mut reports) = mpsc::channel::<Value>(64);
        let forward = async {
            while let Some(mut report) = reports.recv().await {
                report["progressToken"] = token.clone();
                let _ = notes
                    .send(message::notification("notifications/progress", &report))
                    .await;
            }
        };
        Box::pin(futures::future::join(call(Some(progress)), forward))
            .await
            .0
    }

    async fn handle_other(
        &self,
        method: &str,
        message: &Message,
        notes: Option<&Notes>,
    ) -> Result<Json, Value> {
        let us = Implementation::new("nonnaclaw", env!("CARGO_PKG_VERSION"));
        let result = match (method, message.is_stateless()) {
            ("initialize", false) => {
                let asked = ProtocolVersion::KNOWN_VERSIONS.iter().find(|known| {
                    Some(known.as_str()) == message.params.protocol_version.as_deref()
                });
                let version = asked
                    .filter(|version| version.has_initialize())
                    .unwrap_or(&ProtocolVersion::LATEST_WITH_INITIALIZE);
                json!({"protocolVersion": version, "capabilities": self.capabilities(), "serverInfo": us})
            }
            ("server/discover", true) => json!({
                "supportedVersions": ProtocolVersion::KNOWN_VERSIONS,
                "capabilities": self.capabilities(),
                "_meta": {"io.modelcontextprotocol/serverInfo": us},
            }),
            ("ping" | "logging/setLevel", false) => json!({}),
            ("resources/subscribe" | "resources/unsubscribe", false) => {
                self.subscribe(message).await?
            }
            ("resources/subscribe", true) => {
                return Err(rpc::error(rpc::METHOD_NOT_FOUND, "method not found"));
            }
            ("tools/list", _) => {
                json!({"tools": self.gateway.dispatcher.list(&self.caller).await})
            }
            ("subscriptions/listen", true) => {
                self.listen(
                    message,
                    notes.ok_or_else(|| {
                        rpc::error(rpc::INVALID_REQUEST, "this needs an event stream")
                    })?,
                )
                .await?
            }
            (_, stateless) => {
                let mut outcome = self
                    .gateway
                    .relay
                    .request(&self.caller, method, &message.params.relayed()?)
                    .await;
                // 2026-07-28 gave up the code for a resource that is not found.
                if let Some(error) = outcome
                    .as_mut()
                    .err()
                    .filter(|error| stateless && error["code"] == rpc::RESOURCE_NOT_FOUND)
                {
                    error["code"] = json!(rpc::INVALID_PARAMS);
                }
                return outcome;
            }
        };
        Ok(result.into())
    }

    fn capabilities(&self) -> Value {
        let mut capabilities = json!({"tools": {"listChanged": true}});
        let group = self.gateway.config.group(&self.caller.group);
        let scopes = group.iter().flat_map(|group| &group.scopes);
        for (_, scope) in scopes.filter(|(name, _)| self.caller.sees(name)) {
            for (kind, granted) in [("resources", &scope.resources), ("prompts", &scope.prompts)] {
                if !granted.is_empty() {
                    capabilities[kind] = json!({"listChanged": true});
                    capabilities["completions"] = json!({});
                }
            }
        }
        if let Some(resources) = capabilities.get_mut("resources") {
            resources["subscribe"] = true.into();
        }
        capabilities
    }
}
