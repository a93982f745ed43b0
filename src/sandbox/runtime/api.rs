//! HTTP requests to a runtime's API socket.

use std::path::Path;

use anyhow::{Context, Result};
use bytes::Bytes;
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde_json::Value;
use tokio::net::UnixStream;

use crate::platform::socket::{self, ShortPath};

/// How many lines of a container's output [`Api::last_output`] asks for.
const OUTPUT_LINES: usize = 5;

/// A frame of a container's output starts with four bytes that name its stream, and four that give
/// its length.
const FRAME_HEADER_BYTES: usize = 8;

pub struct Api {
    socket: ShortPath,
    client: Client,
    /// While this is open, a Podman service does not count itself as idle.
    _keep_alive: UnixStream,
}

/// The runtime answered with an error.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct ApiError {
    status: StatusCode,
    message: String,
}

impl Api {
    pub async fn connect(path: &Path) -> Result<Self> {
        let keep_alive = socket::connect(path)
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
            _keep_alive: keep_alive,
        })
    }

    /// A path to the socket that is valid while this value lives.
    pub fn socket_path(&self) -> &Path {
        &self.socket.path
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://runtime{path}"))
    }

    pub async fn get_json(&self, path: &str) -> Result<Value> {
        send_for_json(self.request(Method::GET, path)).await
    }

    /// What a container printed last. Podman serves this in Docker's form too.
    pub async fn last_output(&self, container: &str) -> Result<String> {
        let path =
            format!("/containers/{container}/logs?stdout=true&stderr=true&tail={OUTPUT_LINES}");
        let frames = send(self.request(Method::GET, &path)).await?;
        let output = join_frames(&frames);
        Ok(String::from_utf8_lossy(&output).trim().into())
    }

    /// Podman serves this in Docker's form too.
    pub async fn is_running(&self, container: &str) -> Result<bool> {
        let path = format!("/containers/{container}/json");
        let details = self.get_json(&path).await?;
        Ok(details["State"]["Running"] == true)
    }
}

/// Sends a request, and returns the body of a successful response.
pub async fn send(request: RequestBuilder) -> Result<Bytes> {
    let response = request.send().await.map_err(reqwest::Error::without_url)?;
    let status = response.status();
    let body = response.bytes().await?;
    if status.is_success() {
        return Ok(body);
    }
    let message = error_message(&body).unwrap_or_else(|| format!("HTTP {status}"));
    Err(ApiError { status, message }.into())
}

pub async fn send_for_json(request: RequestBuilder) -> Result<Value> {
    let body = send(request).await?;
    Ok(serde_json::from_slice(&body)?)
}

/// Whether the runtime answered that the container or image does not exist.
pub fn is_not_found(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<ApiError>()
        .is_some_and(|error| error.status == StatusCode::NOT_FOUND)
}

fn error_message(body: &[u8]) -> Option<String> {
    let body: Value = serde_json::from_slice(body).ok()?;
    Some(body["message"].as_str()?.to_owned())
}

/// The content of all frames, without their headers.
fn join_frames(mut frames: &[u8]) -> Vec<u8> {
    let mut output = Vec::new();
    while let Some((header, rest)) = frames.split_first_chunk::<FRAME_HEADER_BYTES>() {
        let [_, _, _, _, length @ ..] = *header;
        let length = u32::from_be_bytes(length) as usize;
        let (content, later_frames) = rest.split_at(length.min(rest.len()));
        output.extend(content);
        frames = later_frames;
    }
    output
}
