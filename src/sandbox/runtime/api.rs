//! Plain requests to a runtime's API socket.

use std::path::Path;

use anyhow::{Context, Result};
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde_json::Value;

use crate::platform::socket::{
    ShortPath, {self},
};

/// While this lives, a Podman service does not count itself idle.
pub struct Api {
    pub socket: ShortPath,
    client: Client,
    _held: tokio::net::UnixStream,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub status: StatusCode,
    message: String,
}

impl Api {
    pub async fn connect(path: &Path) -> Result<Self> {
        let held = socket::connect(path)
            .await
            .with_context(|| format!("cannot connect to {}", path.display()))?;
        let socket = ShortPath::new(path)?;
        let client = Client::builder()
            .unix_socket(&*socket.path)
            .tls_certs_only([])
            .no_proxy()
            .build()?;
        Ok(Self {
            socket,
            client,
            _held: held,
        })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://runtime{path}"))
    }

    pub async fn bytes(request: RequestBuilder) -> Result<bytes::Bytes> {
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let (status, body) = (response.status(), response.bytes().await?);
        if status.is_success() {
            return Ok(body);
        }
        let message = serde_json::from_slice::<Value>(&body)
            .ok()
            .and_then(|body| Some(body["message"].as_str()?.to_owned()));
        Err(Fault {
            status,
            message: message.unwrap_or_else(|| format!("HTTP {status}")),
        }
        .into())
    }

    pub async fn json(request: RequestBuilder) -> Result<Value> {
        Ok(serde_json::from_slice(&Self::bytes(request).await?)?)
    }

    /// What a container printed last. Podman serves this in Docker's form too.
    pub async fn output(&self, container: &str) -> Result<String> {
        let path = format!("/containers/{container}/logs?stdout=true&stderr=true&tail=5");
        let mut frames = &Self::bytes(self.request(Method::GET, &path)).await?[..];
        let mut text = Vec::new();
        while let Some(([_, _, _, _, length @ ..], rest)) = frames.split_first_chunk::<8>() {
            let (line, rest) = rest.split_at(rest.len().min(u32::from_be_bytes(*length) as usize));
            text.extend(line);
            frames = rest;
        }
        Ok(String::from_utf8_lossy(&text).trim().into())
    }

    pub async fn is_running(&self, container: &str) -> Result<bool> {
        Ok(
            Self::json(self.request(Method::GET, &format!("/containers/{container}/json"))).await?
                ["State"]["Running"]
                == true,
        )
    }
}

/// Treats "no such thing" as an answer.
pub fn found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error)
            if error
                .downcast_ref::<Fault>()
                .is_some_and(|fault| fault.status == StatusCode::NOT_FOUND) =>
        {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
