//! A server that has shaken hands and listed its tools.

use std::{
    cell::LazyCell,
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use futures::{SinkExt, channel::mpsc};
use rmcp::{
    RoleClient,
    model::{
        ClientCapabilities, ClientJsonRpcMessage, Implementation, InitializeRequestParams,
        ProtocolVersion,
    },
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
};
use serde_json::{Value, json};
use tokio::sync::broadcast::error::RecvError;
use tokio_util::sync::PollSender;

use super::{
    connection::{CallError, Connection, Json, Progress},
    remote::Tools,
    rpc,
};
use crate::{
    config::desired::{Scope, Settings},
    domain::{names::Name, sync::lock},
    policy::{backoff::Restarts, scope::Grants},
};

pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

const MAX_LISTED: usize = 10_000;

/// Grants, with all that they were worked out from.
struct Cached {
    scope: Arc<Scope>,
    settings: Arc<Settings>,
    tools: Arc<Vec<Value>>,
    grants: Arc<Grants>,
}

pub struct Session {
    pub pid: Option<u32>,
    pub protocol: ProtocolVersion,
    pub capabilities: Value,
    connection: Arc<Connection>,
    timeout: Duration,
    /// What each request carries in a revision that has no handshake.
    meta: String,
    tools: Tools,
    grants: Mutex<HashMap<Name, Cached>>,
    _rmcp: RunningService<RoleClient, InitializeRequestParams>,
}

impl Session {
    pub(super) async fn open(
        connection: Arc<Connection>,
        tools: Tools,
        pid: Option<u32>,
        timeout: Duration,
    ) -> Result<Self> {
        // Most servers are older ones, and some of those never answer `server/discover`.
        let rmcp = match handshake(&connection, ClientLifecycleMode::Initialize).await {
            Err(refusal @ ClientInitializeError::JsonRpcError(_)) => {
                let newest = ClientLifecycleMode::Discover {
                    preferred_versions: vec![ProtocolVersion::LATEST],
                };
                handshake(&connection, newest).await.map_err(|_| refusal)
            }
            outcome => outcome,
        };
        let rmcp = rmcp.context("the MCP handshake failed")?;
        let server = rmcp
            .peer_info()
            .context("the server did not describe itself")?;
        let protocol = server.protocol_version.clone();
        let meta = json!({
            VERSION_KEY: protocol,
            "io.modelcontextprotocol/clientInfo": client().client_info,
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let meta = if protocol.has_initialize() {
            String::new()
        } else {
            members(&meta)
        };
        let capabilities = serde_json::to_value(&server.capabilities)?;
        let session = Self {
            pid,
            protocol,
            capabilities,
            connection,
            timeout,
            meta,
            tools,
            grants: Mutex::default(),
            _rmcp: rmcp,
        };
        session.refresh().await?;
        Ok(session)
    }

    pub fn is_open(&self) -> bool {
        !self.connection.closed.is_cancelled()
    }

    pub fn tools(&self) -> Arc<Vec<Value>> {
        lock(&self.tools).clone()
    }

    pub(super) async fn refresh(&self) -> Result<()> {
        let tools = match self.list("tools/list", "tools").await {
            Err(_) if self.capabilities.get("tools").is_none() => vec![],
            listed => listed.context("cannot list its tools")?,
        };
        *lock(&self.tools) = Arc::new(tools);
        Ok(())
    }

    /// Hears of changed lists, for as long as it is polled.
    pub(super) async fn subscribe(&self) {
        let kinds = ["tools", "prompts", "resources"]
            .into_iter()
            .filter(|kind| self.capabilities[kind]["listChanged"] == true);
        let wanted: Value = kinds
            .map(|kind| (format!("{kind}ListChanged"), true))
            .collect();
        if !self.protocol.has_initialize() && wanted != json!({}) {
            self.listen(wanted).await;
        }
        std::future::pending().await
    }

    /// From 2026-07-28 a server announces changes only while this request stays open.
    async fn listen(&self, wanted: Value) {
        let fields = members(&json!({"notifications": wanted}));
        let mut restarts = Restarts::default();
        while self.is_open() {
            let began = Instant::now();
            let ended = self
                .connection
                .request(
                    "subscriptions/listen",
                    &[&fields],
                    &self.meta,
                    None,
                    Duration::MAX,
                )
                .await;
            if matches!(ended, Err(CallError::Rpc(error)) if error["code"] != rpc::INTERNAL_ERROR) {
                break;
            }
            tokio::time::sleep(restarts.pause(began.elapsed())).await;
            self.connection.lists_changed.notify_one();
        }
    }

    /// Fails if the server will not tell of changes to a resource. We never unsubscribe, since the
    /// server has one subscription for all of our clients.
    pub async fn subscribe_to(&self, uri: &Value) -> Result<Json, CallError> {
        match (
            self.capabilities["resources"]["subscribe"] == true,
            self.protocol.has_initialize(),
        ) {
            (true, true) => {
                self.request("resources/subscribe", &json!({"uri": uri}))
                    .await
            }
            (true, false) => Ok(json!({}).into()),
            (false, _) => Err(CallError::Rpc(rpc::error(
                rpc::METHOD_NOT_FOUND,
                "the server has no subscriptions",
            ))),
        }
    }

    /// Calls `tell` each time that a resource changes.
    pub async fn follow<F: Future<Output = ()>>(&self, uri: &str, tell: impl Fn() -> F) {
        let mut updates = self.connection.updated.subscribe();
        let asking = async {
            if self.subscribe_to(&uri.into()).await.is_ok() && !self.protocol.has_initialize() {
                self.listen(json!({"resourceSubscriptions": [uri]})).await;
            }
        };
        let telling = async {
            loop {
                match updates.recv().await {
                    Ok(other) if other != uri => {}
                    Ok(_) | Err(RecvError::Lagged(_)) => tell().await,
                    Err(RecvError::Closed) => break,
                }
            }
        };
        tokio::join!(asking, telling);
    }

    /// The headers in which a call of `tool` repeats arguments from 2026-07-28, with their values.
    pub fn header_arguments(tool: &Value, arguments: &str) -> Vec<(String, Value)> {
        super::remote::header_arguments(
            tool,
            &LazyCell::new(|| serde_json::from_str(arguments).unwrap_or_default()),
        )
    }

    /// Any answer will do, even an error.
    pub async fn answers(&self) -> bool {
        let ping = self.connection.request(
            "ping",
            &[],
            &self.meta,
            None,
            self.timeout.min(Duration::from_secs(10)),
        );
        !matches!(ping.await, Err(CallError::Lost(_)))
    }

    /// Every page of a list.
    pub async fn list(&self, method: &str, key: &str) -> Result<Vec<Value>> {
        let (mut items, mut params) = (Vec::new(), json!({}));
        for _ in 0..MAX_LISTED {
            let mut page: Value = self.request(method, &params).await?.parse()?;
            let Some(Value::Array(listed)) = page.get_mut(key).map(Value::take) else {
                bail!("its answer has no `{key}` list")
            };
            items.extend(listed.into_iter().filter(Value::is_object));
            match page
                .get("nextCursor")
                .filter(|next| next.as_str().is_some_and(|next| !next.is_empty()))
            {
                Some(_) if items.len() > MAX_LISTED => break,
                Some(next) => params = json!({"cursor": next}),
                None => return Ok(items),
            }
        }
        bail!("it lists more than the limit of {MAX_LISTED} {key}")
    }

    /// `params` is an object.
    pub async fn request(&self, method: &str, params: &Value) -> Result<Json, CallError> {
        self.connection
            .request(method, &[&members(params)], &self.meta, None, self.timeout)
            .await
    }

    /// `arguments` is one line of JSON.
    pub async fn call(
        &self,
        tool: &str,
        arguments: &str,
        progress: Option<Progress>,
    ) -> Result<Json, CallError> {
        let fields = [
            r#""name":"#,
            &Value::from(tool).to_string(),
            r#","arguments":"#,
            arguments,
        ];
        self.connection
            .request("tools/call", &fields, &self.meta, progress, self.timeout)
            .await
    }

    /// A scope held against this server's tools and the lock file.
    pub fn grants(&self, name: &Name, scope: &Arc<Scope>, settings: &Arc<Settings>) -> Arc<Grants> {
        let (tools, mut cache) = (self.tools(), lock(&self.grants));
        if let Some(cached) = cache.get(name)
            && (Arc::ptr_eq(&cached.scope, scope) || cached.scope == *scope)
            && Arc::ptr_eq(&cached.settings, settings)
            && Arc::ptr_eq(&cached.tools, &tools)
        {
            return cached.grants.clone();
        }
        let unlocked = Default::default();
        // `lock` has no sandbox to ask, and what runs in one is no more trusted than the agent.
        let file = settings.lock.as_ref().filter(|_| !scope.runs_in_sandbox());
        let locked = file.map(|lock| lock.get(&scope.bridge).unwrap_or(&unlocked));
        let grants = Arc::new(scope.policy.grant(&tools, locked));
        let cached = Cached {
            scope: scope.clone(),
            settings: settings.clone(),
            tools,
            grants: grants.clone(),
        };
        cache.insert(name.clone(), cached);
        grants
    }
}

/// An object's JSON without its braces.
fn members(object: &Value) -> String {
    let text = object.to_string();
    text.get(1..text.len() - 1).unwrap_or_default().into()
}

/// We offer a server nothing: no roots, no sampling and no questions to the user.
fn client() -> InitializeRequestParams {
    let us = Implementation::new("nonnaclaw", env!("CARGO_PKG_VERSION"));
    InitializeRequestParams::new(ClientCapabilities::default(), us)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
}

async fn handshake(
    connection: &Connection,
    mode: ClientLifecycleMode,
) -> Result<RunningService<RoleClient, InitializeRequestParams>, ClientInitializeError> {
    let (to_rmcp, incoming) = mpsc::channel(64);
    *lock(&connection.to_rmcp) = Some(to_rmcp);
    let lines = PollSender::new(connection.outgoing.clone())
        .sink_map_err(|_| std::io::Error::other("the server is gone"));
    let outgoing = lines.with(|message: ClientJsonRpcMessage| {
        std::future::ready(
            serde_json::to_string(&message)
                .map(|line| line + "\n")
                .map_err(std::io::Error::from),
        )
    });
    client()
        .serve_with_lifecycle((outgoing, incoming), mode)
        .await
}
