//! The group's socket, which is the sandbox's only way out.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use reqwest::{Client, RequestBuilder, StatusCode, Upgraded, header, redirect::Policy};
use tokio::{
    io::copy_bidirectional_with_sizes,
    net::{TcpListener, TcpStream, UnixStream},
};

use super::activity::note_activity;
use crate::wire::paths;

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const COPY_BUFFER_SIZE: usize = 64 << 10;

/// An HTTP client for the socket.
#[derive(Clone)]
pub struct Gateway {
    client: Client,
}

impl Gateway {
    pub fn new() -> anyhow::Result<Self> {
        let client = Client::builder()
            .unix_socket(socket_path())
            .no_proxy()
            // The socket has no TLS, and loading the system's certificates would slow every start.
            .tls_certs_only([])
            .redirect(Policy::none())
            .build()?;
        Ok(Self { client })
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.client
            .post(url(path))
            .header(header::ACCEPT, "application/json")
    }

    /// Opens a byte stream to the host.
    pub async fn open_link(&self, name: &str) -> anyhow::Result<Upgraded> {
        let response = self
            .client
            .get(url(&format!("link/{name}")))
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "nonnaclaw")
            .send()
            .await
            .with_context(|| format!("cannot reach {}", socket_path().display()))?;
        let status = response.status();
        ensure!(
            status == StatusCode::SWITCHING_PROTOCOLS,
            "the host refused the link {name}: {status}"
        );
        Ok(response.upgrade().await?)
    }
}

/// The address of `path` on the gateway, for any program in the sandbox.
pub fn url(path: &str) -> String {
    format!("http://{}/{path}", paths::GATEWAY)
}

pub fn socket_path() -> PathBuf {
    Path::new(paths::RUN).join(paths::SOCKET)
}

/// Joins each connection on the loopback port to the socket. The host decides what is allowed.
pub async fn open_loopback_port() -> anyhow::Result<()> {
    let loopback_port = TcpListener::bind(paths::GATEWAY)
        .await
        .context("cannot open the gateway's loopback port")?;
    tokio::spawn(forward_connections(loopback_port));
    Ok(())
}

async fn forward_connections(loopback_port: TcpListener) {
    loop {
        tokio::spawn(forward(accept(&loopback_port).await));
    }
}

pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((connection, _)) => {
                note_activity();
                return connection;
            }
            // There are no file descriptors left, so wait for a connection to end.
            Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
        }
    }
}

async fn forward(mut inside: TcpStream) -> io::Result<()> {
    inside.set_nodelay(true)?;
    let mut host = UnixStream::connect(socket_path()).await?;
    copy_bidirectional_with_sizes(&mut inside, &mut host, COPY_BUFFER_SIZE, COPY_BUFFER_SIZE)
        .await?;
    Ok(())
}
