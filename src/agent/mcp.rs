//! A client for the group's tools, which the host serves.

use anyhow::{Context, anyhow, bail};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::gateway::Gateway;
use crate::wire::{json::repair, on_demand::LIST_ALL_METHOD, text::keep_ends};

/// How much of an unexpected response an error quotes.
const MAX_QUOTED_BODY: usize = 500;

#[derive(Deserialize, PartialEq)]
pub struct Tool {
    pub name: String,
    pub description: Option<String>,
    #[serde(default, rename = "inputSchema")]
    pub schema: Value,
    /// No request lists it. The model gets it from `find_tools`.
    #[serde(skip)]
    pub is_on_demand: bool,
}

/// The error of a request that the host's MCP server never saw, and so has not recorded.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct NotDelivered(anyhow::Error);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolList {
    tools: Vec<Tool>,
    on_demand: Vec<Tool>,
}

#[derive(Serialize)]
struct CallParams<'a> {
    name: &'a str,
    arguments: &'a RawValue,
}

#[derive(Serialize)]
struct RpcRequest<'a, P> {
    jsonrpc: &'a str,
    id: u8,
    method: &'a str,
    params: P,
}

#[derive(Deserialize)]
struct RpcResponse<R> {
    result: Option<R>,
    error: Option<RpcError>,
}

#[derive(Deserialize)]
struct RpcError {
    message: String,
}

/// All of the group's tools, also those that are given on demand.
pub async fn list_tools(gateway: &Gateway, group: &str) -> anyhow::Result<Vec<Tool>> {
    let list: ToolList = request(gateway, group, LIST_ALL_METHOD, json!({}))
        .await
        .context("cannot list the group's tools")?;
    let on_demand = list.on_demand.into_iter().map(|tool| Tool {
        is_on_demand: true,
        ..tool
    });
    Ok(list.tools.into_iter().chain(on_demand).collect())
}

/// The arguments and the result stay raw JSON, so that no number or field changes on the way.
pub async fn call_tool(
    gateway: &Gateway,
    group: &str,
    name: &str,
    arguments: &RawValue,
) -> anyhow::Result<Box<RawValue>> {
    request(gateway, group, "tools/call", CallParams { name, arguments }).await
}

async fn request<P: Serialize, R: DeserializeOwned>(
    gateway: &Gateway,
    group: &str,
    method: &str,
    params: P,
) -> anyhow::Result<R> {
    let request = gateway.post(&format!("mcp/{group}")).json(&RpcRequest {
        jsonrpc: "2.0",
        id: 1,
        method,
        params,
    });
    let response = match request.send().await {
        Err(error) if error.is_connect() => bail!(NotDelivered(error.into())),
        sent => sent?,
    };
    let status = response.status();
    let body = response.bytes().await?;
    let body = repair(&body);

    let error = match serde_json::from_str(&body) {
        Ok(RpcResponse {
            result: Some(result),
            ..
        }) => return Ok(result),
        Ok(RpcResponse {
            error: Some(error), ..
        }) => anyhow!(error.message),
        _ => anyhow!(
            "the host answered {status}: {}",
            keep_ends(&body, MAX_QUOTED_BODY)
        ),
    };
    if status.is_client_error() {
        bail!(NotDelivered(error));
    }
    Err(error)
}
