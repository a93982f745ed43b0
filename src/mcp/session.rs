//! A server that has completed the handshake and listed its tools.

use std::{cell::LazyCell, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use rmcp::model::ProtocolVersion;
use serde_json::{Map, Value, json};
use tokio::{
    sync::broadcast::error::RecvError,
    time::{Instant, sleep},
};

use super::{
    call::{CallError, ProgressSender, RawJson},
    connection::Connection,
    grants_cache::GrantsCache,
    handshake::{self, RmcpClient},
    protocol::CALL_TOOL,
    remote,
    request::{Request, object_members},
    rpc,
    tool_list::ToolList,
};
use crate::{
    config::desired::{Scope, Settings},
    domain::{log_file::Inspector, names::Name, redact},
    policy::{backoff::Restarts, scope::Grants},
};

/// The limit on the items of a list, and also on its pages.
const MAX_LIST_LENGTH: usize = 10_000;

/// A longer result is taken to be no error, so that it need not be searched.
const MAX_ERROR_BYTES: usize = 4096;

const MAX_PING_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Session {
    pub pid: Option<u32>,
    pub protocol: ProtocolVersion,
    pub capabilities: Value,
    connection: Arc<Connection>,
    request_timeout: Duration,
    /// The members of `_meta` that go with every request.
    request_meta: String,
    tools: ToolList,
    grants: GrantsCache,
    /// It is shown the calls that fail, if the server is confined.
    pub(super) error_inspector: Option<Inspector>,
    _rmcp: RmcpClient,
}

impl Session {
    pub(super) async fn open(
        connection: Arc<Connection>,
        tools: ToolList,
        pid: Option<u32>,
        request_timeout: Duration,
    ) -> Result<Self> {
        let rmcp = handshake::negotiate(&connection).await?;
        let server = rmcp
            .peer_info()
            .context("the server did not describe itself")?;
        let session = Self {
            pid,
            protocol: server.protocol_version.clone(),
            capabilities: serde_json::to_value(&server.capabilities)?,
            connection,
            request_timeout,
            request_meta: handshake::request_meta(&server.protocol_version),
            tools,
            grants: GrantsCache::default(),
            error_inspector: None,
            _rmcp: rmcp,
        };
        session.refresh_tools().await?;
        Ok(session)
    }

    pub fn is_open(&self) -> bool {
        self.connection.is_open()
    }

    pub fn tools(&self) -> Arc<Vec<Value>> {
        self.tools.get()
    }

    pub(super) async fn refresh_tools(&self) -> Result<()> {
        let tools = match self.list("tools/list", "tools").await {
            // A server that does not claim to have tools may refuse to list them.
            Err(_) if self.capabilities.get("tools").is_none() => vec![],
            result => result.context("cannot list its tools")?,
        };
        self.tools.set(tools);
        Ok(())
    }

    /// What a scope allows of this server's tools, given the lock file.
    pub fn grants(&self, name: &Name, scope: &Arc<Scope>, settings: &Arc<Settings>) -> Arc<Grants> {
        self.grants
            .get_or_compute(name, scope, settings, self.tools())
    }

    /// Calls a tool. `arguments` is one line of JSON.
    pub async fn call(
        &self,
        tool: &str,
        arguments: &str,
        progress: Option<ProgressSender>,
    ) -> Result<RawJson, CallError> {
        let quoted_tool = Value::from(tool).to_string();
        let request = Request {
            method: CALL_TOOL,
            params: &[r#""name":"#, &quoted_tool, r#","arguments":"#, arguments],
            meta: &self.request_meta,
            progress,
        };
        let outcome = self.connection.request(request, self.request_timeout).await;
        if let Some(inspect) = &self.error_inspector
            && let Some(error) = short_error(&outcome)
        {
            inspect(&redact::text(error));
        }
        outcome
    }

    /// Sends any request. `params` must be an object.
    pub async fn request(&self, method: &str, params: &Value) -> Result<RawJson, CallError> {
        self.request_within(method, params, self.request_timeout)
            .await
    }

    async fn request_within(
        &self,
        method: &str,
        params: &Value,
        timeout: Duration,
    ) -> Result<RawJson, CallError> {
        let members = object_members(params);
        let request = Request {
            method,
            params: &[&members],
            meta: &self.request_meta,
            progress: None,
        };
        self.connection.request(request, timeout).await
    }

    /// Collects the items under `key` from every page of a list.
    pub async fn list(&self, method: &str, key: &str) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        let mut params = json!({});
        for _ in 0..MAX_LIST_LENGTH {
            let mut page: Value = self.request(method, &params).await?.parse()?;
            let Some(Value::Array(page_items)) = page.get_mut(key).map(Value::take) else {
                bail!("its answer has no `{key}` list")
            };
            items.extend(page_items.into_iter().filter(Value::is_object));
            let cursor = page["nextCursor"].as_str().unwrap_or_default();
            if cursor.is_empty() {
                return Ok(items);
            }
            if items.len() > MAX_LIST_LENGTH {
                break;
            }
            params = json!({"cursor": cursor});
        }
        bail!("it lists more than the limit of {MAX_LIST_LENGTH} {key}")
    }

    /// Whether the server answers a ping. Any answer counts, even an error.
    pub async fn responds_to_ping(&self) -> bool {
        let timeout = self.request_timeout.min(MAX_PING_TIMEOUT);
        let answer = self.request_within("ping", &json!({}), timeout).await;
        !matches!(answer, Err(CallError::Lost(_)))
    }

    /// The names and values of the headers in which a call of `tool` repeats its arguments, from
    /// revision 2026-07-28 on. `arguments` is parsed only if the tool has such headers.
    pub fn header_arguments(tool: &Value, arguments: &str) -> Vec<(String, Value)> {
        let arguments = LazyCell::new(|| serde_json::from_str(arguments).unwrap_or_default());
        remote::header_arguments(tool, &arguments)
    }

    /// Keeps the server announcing changes to its lists, for as long as the future is polled. The
    /// future never completes.
    pub(super) async fn subscribe_to_list_changes(&self) {
        let mut wanted = Map::new();
        for kind in ["tools", "prompts", "resources"] {
            if self.capabilities[kind]["listChanged"] == true {
                wanted.insert(format!("{kind}ListChanged"), true.into());
            }
        }
        if !self.protocol.has_initialize() && !wanted.is_empty() {
            self.keep_listening(wanted.into()).await;
        }
        std::future::pending().await
    }

    /// Subscribes to a resource, and fails if the server does not announce changes to resources.
    /// We never unsubscribe, because all of our clients share this one subscription.
    pub async fn subscribe_to_resource(&self, uri: &Value) -> Result<RawJson, CallError> {
        if self.capabilities["resources"]["subscribe"] != true {
            let error = rpc::error(rpc::METHOD_NOT_FOUND, "the server has no subscriptions");
            return Err(CallError::Rpc(error));
        }
        if !self.protocol.has_initialize() {
            // These revisions subscribe with `subscriptions/listen`, which `watch_resource` sends.
            return Ok(json!({}).into());
        }
        self.request("resources/subscribe", &json!({"uri": uri}))
            .await
    }

    /// Calls `on_change` each time that a resource changes.
    pub async fn watch_resource<F: Future<Output = ()>>(
        &self,
        uri: &str,
        on_change: impl Fn() -> F,
    ) {
        let mut updates = self.connection.resource_updates.subscribe();
        let subscribe = async {
            let subscribed = self.subscribe_to_resource(&uri.into()).await.is_ok();
            if subscribed && !self.protocol.has_initialize() {
                let wanted = json!({"resourceSubscriptions": [uri]});
                self.keep_listening(wanted).await;
            }
        };
        let report_changes = async {
            loop {
                match updates.recv().await {
                    Ok(changed_uri) if changed_uri != uri => {}
                    // An update that we missed may have been for this resource.
                    Ok(_) | Err(RecvError::Lagged(_)) => on_change().await,
                    Err(RecvError::Closed) => break,
                }
            }
        };
        tokio::join!(subscribe, report_changes);
    }

    /// From revision 2026-07-28, a server announces changes only while a `subscriptions/listen`
    /// request is open. This sends it again whenever it ends, unless the server refuses it.
    async fn keep_listening(&self, notifications: Value) {
        let params = json!({"notifications": notifications});
        let mut restarts = Restarts::default();
        while self.is_open() {
            let started = Instant::now();
            let answer = self
                .request_within("subscriptions/listen", &params, Duration::MAX)
                .await;
            if let Err(CallError::Rpc(error)) = answer
                && error["code"] != rpc::INTERNAL_ERROR
            {
                break;
            }
            sleep(restarts.pause(started.elapsed())).await;
            // A list may have changed while we were not listening.
            self.connection.lists_changed.notify_one();
        }
    }
}

/// The text of a call's failure. The result is not parsed, since that would slow every call.
fn short_error(outcome: &Result<RawJson, CallError>) -> Option<&str> {
    match outcome {
        Ok(RawJson(bytes)) if bytes.len() <= MAX_ERROR_BYTES => {
            let text = str::from_utf8(bytes).ok()?;
            let (_, value) = text.rsplit_once(r#""isError":"#)?;
            value.trim_start().starts_with("true").then_some(text)
        }
        Err(CallError::Rpc(error)) => error["message"].as_str(),
        _ => None,
    }
}
