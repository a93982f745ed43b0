//! Carries out one request. What reaches a server is rebuilt from the parsed request.

use std::sync::Arc;

use futures::future::join;
use rmcp::model::{Implementation, ProtocolVersion};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    capabilities::capabilities,
    client::{Client, ClientSender, notify},
    notifier::Notifier,
};
use crate::{
    config::live::LiveConfig,
    mcp::{
        RawJson, rpc,
        server::{Message, revision},
    },
    tools::{Caller, Dispatcher, Relay},
    wire::on_demand::LIST_ALL_METHOD,
};

/// How many progress reports of one call may wait to be sent.
const PROGRESS_QUEUE_LENGTH: usize = 64;

pub struct Methods {
    pub dispatcher: Arc<Dispatcher>,
    pub relay: Arc<Relay>,
    pub notifier: Arc<Notifier>,
    pub config: LiveConfig,
}

impl Methods {
    /// Returns the result or the JSON-RPC error. A tool call without progress is by far the most
    /// common request. Every other path is boxed, to keep this future small.
    pub async fn handle(
        &self,
        client: &Client,
        method: &str,
        request: &Message,
        outgoing: Option<&ClientSender>,
    ) -> Result<RawJson, Value> {
        request.check_meta()?;
        if !request.is_tool_call() {
            return Box::pin(self.handle_other(client, method, request, outgoing)).await;
        }
        let Some(tool) = &request.params.name else {
            return Err(rpc::error(rpc::INVALID_PARAMS, "a call needs a `name`"));
        };
        let caller = &client.caller;
        let arguments = request.params.raw_arguments();
        if let Some(token) = &request.params.meta.progress_token
            && let Some(outgoing) = outgoing
        {
            return Box::pin(self.call_with_progress(caller, tool, arguments, token, outgoing))
                .await;
        }
        self.dispatcher.call(caller, tool, arguments, None).await
    }

    /// The server knows the call by a token of ours, so that no client can get the progress of
    /// another. Each report gets the client's own `token` here.
    async fn call_with_progress(
        &self,
        caller: &Caller,
        tool: &str,
        arguments: Option<&str>,
        token: &Value,
        outgoing: &ClientSender,
    ) -> Result<RawJson, Value> {
        let (progress, mut reports) = mpsc::channel::<Value>(PROGRESS_QUEUE_LENGTH);
        let call = self
            .dispatcher
            .call(caller, tool, arguments, Some(progress));
        let forward_reports = async {
            while let Some(mut report) = reports.recv().await {
                report["progressToken"] = token.clone();
                notify(outgoing, "notifications/progress", &report).await;
            }
        };
        let (outcome, ()) = join(call, forward_reports).await;
        outcome
    }

    async fn handle_other(
        &self,
        client: &Client,
        method: &str,
        request: &Message,
        outgoing: Option<&ClientSender>,
    ) -> Result<RawJson, Value> {
        if method == "tools/list" {
            let tools = self.dispatcher.list(&client.caller).await;
            Ok(Value::from_iter([("tools", tools)]).into())
        } else if method == LIST_ALL_METHOD {
            let listing = self.dispatcher.list_all(&client.caller).await;
            // `json!` would copy every tool.
            let lists = [("tools", listing.listed), ("onDemand", listing.on_demand)];
            Ok(Value::from_iter(lists).into())
        } else if request.is_stateless() {
            self.handle_stateless(&client.caller, method, request, outgoing)
                .await
        } else {
            self.handle_with_handshake(client, method, request).await
        }
    }

    /// The methods of the revisions before 2026-07-28.
    async fn handle_with_handshake(
        &self,
        client: &Client,
        method: &str,
        request: &Message,
    ) -> Result<RawJson, Value> {
        let result = match method {
            "initialize" => json!({
                "protocolVersion": revision::negotiate(request.params.protocol_version.as_deref()),
                "capabilities": capabilities(&self.config, &client.caller),
                "serverInfo": server_info(),
            }),
            "ping" | "logging/setLevel" => json!({}),
            "resources/subscribe" => {
                self.notifier.subscribe(client, request).await?;
                json!({})
            }
            "resources/unsubscribe" => {
                self.notifier.unsubscribe(client, request)?;
                json!({})
            }
            _ => return self.relay_request(&client.caller, method, request).await,
        };
        Ok(result.into())
    }

    /// The methods of 2026-07-28 and later.
    async fn handle_stateless(
        &self,
        caller: &Caller,
        method: &str,
        request: &Message,
        outgoing: Option<&ClientSender>,
    ) -> Result<RawJson, Value> {
        let result = match method {
            "server/discover" => json!({
                "supportedVersions": ProtocolVersion::KNOWN_VERSIONS,
                "capabilities": capabilities(&self.config, caller),
                "_meta": {"io.modelcontextprotocol/serverInfo": server_info()},
            }),
            "subscriptions/listen" => {
                let Some(outgoing) = outgoing else {
                    let reason = "this needs an event stream";
                    return Err(rpc::error(rpc::INVALID_REQUEST, reason));
                };
                self.notifier.listen(caller, request, outgoing).await?
            }
            // These revisions do not have this method, but the relay would accept it.
            "resources/subscribe" => {
                return Err(rpc::error(rpc::METHOD_NOT_FOUND, "method not found"));
            }
            _ => {
                let outcome = self.relay_request(caller, method, request).await;
                return outcome.map_err(with_stateless_code);
            }
        };
        Ok(result.into())
    }

    async fn relay_request(
        &self,
        caller: &Caller,
        method: &str,
        request: &Message,
    ) -> Result<RawJson, Value> {
        let params = request.params.for_resources_and_prompts()?;
        self.relay.request(caller, method, &params).await
    }
}

fn server_info() -> Implementation {
    Implementation::new("nonnaclaw", env!("CARGO_PKG_VERSION"))
}

/// From 2026-07-28, a resource that is not found has no error code of its own.
fn with_stateless_code(mut error: Value) -> Value {
    if error["code"] == rpc::RESOURCE_NOT_FOUND {
        error["code"] = json!(rpc::INVALID_PARAMS);
    }
    error
}
