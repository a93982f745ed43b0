//! The group's tools, as the host serves them.

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::gateway::Gateway;
use crate::wire::text::keep_ends;

#[derive(Deserialize, PartialEq)]
pub struct Tool {
    pub name: String,
    pub description: Option<String>,
    #[serde(default, rename = "inputSchema")]
    pub schema: Value,
}

pub async fn list(gateway: &Gateway, group: &str) -> anyhow::Result<Vec<Tool>> {
    #[derive(Deserialize)]
    struct List {
        tools: Vec<Tool>,
    }
    let list: List = request(gateway, group, "tools/list", json!({}))
        .await
        .context("cannot list the group's tools")?;
    Ok(list.tools)
}

/// The arguments and the result stay raw, so that no number or field changes on the way.
pub async fn call(
    gateway: &Gateway,
    group: &str,
    name: &str,
    arguments: &RawValue,
) -> anyhow::Result<Box<RawValue>> {
    #[derive(Serialize)]
    struct Params<'a> {
        name: &'a str,
        arguments: &'a RawValue,
    }
    request(gateway, group, "tools/call", Params { name, arguments }).await
}

async fn request<P: Serialize, R: DeserializeOwned>(
    gateway: &Gateway,
    group: &str,
    method: &str,
    params: P,
) -> anyhow::Result<R> {
    #[derive(Serialize)]
    struct Request<'a, P> {
        jsonrpc: &'a str,
        id: u8,
        method: &'a str,
        params: P,
    }
    #[derive(Deserialize)]
    struct Response<R> {
        result: Option<R>,
        error: Option<Error>,
    }
    #[derive(Deserialize)]
    struct Error {
        message: String,
    }
    let request = Request {
        jsonrpc: "2.0",
        id: 1,
        method,
        params,
    };
    let response = gateway
        .post(&format!("mcp/{group}"))
        .json(&request)
        .send()
        .await?;
    let (status, body) = (response.status(), response.text().await?);
    match serde_json::from_str(&body) {
        Ok(Response {
            result: Some(result),
            ..
        }) => Ok(result),
        Ok(Response {
            error: Some(Error { message }),
            ..
        }) => bail!(message),
        _ => bail!("the host answered {status}: {}", keep_ends(&body, 500)),
    }
}
