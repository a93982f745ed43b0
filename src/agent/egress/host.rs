//! Requests to the host's proxy. They are written by hand, since an HTTP client would be most of
//! the memory of a skill's first process.

use anyhow::{Context, Result, ensure};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::UnixStream,
};

use crate::{
    agent::gateway::socket_path,
    wire::network::{CLOSED_PORT_PATH, NamedPorts, PORTS_PATH},
};

const HEAD_BUFFER_SIZE: usize = 512;

/// Its buffer may hold what a server that speaks first has already sent.
pub type HostStream = BufReader<UnixStream>;

pub struct PortUpdates(Lines<HostStream>);

impl PortUpdates {
    pub async fn open() -> Result<Self> {
        let head =
            format!("GET {PORTS_PATH} HTTP/1.1\r\nconnection: upgrade\r\nupgrade: nonnaclaw");
        let stream = request(&head, "101").await;
        Ok(Self(stream.context("cannot ask for `network`")?.lines()))
    }

    /// Returns `None` when the host is gone. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Option<NamedPorts> {
        serde_json::from_str(&self.0.next_line().await.ok()??).ok()
    }
}

pub async fn connect(host: &str, port: u16) -> Result<HostStream> {
    request(&format!("CONNECT {host}:{port} HTTP/1.1"), "200").await
}

pub async fn report_closed_port(name: &str) -> Result<()> {
    request(&format!("POST {CLOSED_PORT_PATH}{name} HTTP/1.1"), "200").await?;
    Ok(())
}

/// Sends a request's head, and reads the response's.
async fn request(head: &str, expected_status: &str) -> Result<HostStream> {
    let socket = UnixStream::connect(socket_path()).await?;
    let mut stream = BufReader::with_capacity(HEAD_BUFFER_SIZE, socket);
    let request = format!("{head}\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;

    let mut response = String::new();
    while !response.ends_with("\r\n\r\n") {
        let length = stream.read_line(&mut response).await?;
        ensure!(length > 0, "the host closed the connection");
    }
    let status = response.split(' ').nth(1).unwrap_or_default();
    ensure!(status == expected_status, "the host answered {status}");
    Ok(stream)
}
