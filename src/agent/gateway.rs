//! The group's socket: the sandbox's only way out.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use reqwest::{Client, RequestBuilder, StatusCode, Upgraded, header, redirect::Policy};
use tokio::net::{TcpListener, UnixStream};

use crate::wire::paths;

#[derive(Clone)]
pub struct Gateway(Client);

fn socket() -> PathBuf {
    [paths::RUN, paths::SOCKET].iter().collect()
}

fn url(path: &str) -> String {
    format!("http://{}/{path}", paths::GATEWAY)
}

impl Gateway {
    pub fn new() -> anyhow::Result<Self> {
        // There is no TLS on the socket, and loading the system's certificates would slow every start.
        let client = Client::builder()
            .unix_socket(socket())
            .no_proxy()
            .tls_certs_only([])
            .redirect(Policy::none());
        Ok(Self(client.build()?))
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.0
            .post(url(path))
            .header(header::ACCEPT, "application/json")
    }

    /// Opens a byte stream to the host.
    pub async fn link(&self, name: &str) -> anyhow::Result<Upgraded> {
        let request = self.0.get(url(&format!("link/{name}")));
        let request = request
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "nonnaclaw");
        let response = request
            .send()
            .await
            .with_context(|| format!("cannot reach {}", socket().display()))?;
        let status = response.status();
        ensure!(
            status == StatusCode::SWITCHING_PROTOCOLS,
            "the host refused the link {name}: {status}"
        );
        Ok(response.upgrade().await?)
    }
}

/// Joins each connection on the loopback port to the socket. The host does all the judging.
pub async fn forward(port: TcpListener) {
    loop {
        let Ok((mut inside, _)) = port.accept().await else {
            // Out of file descriptors: wait for a connection to end.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        tokio::spawn(async move {
            inside.set_nodelay(true)?;
            let mut outside = UnixStream::connect(socket()).await?;
            tokio::io::copy_bidirectional_with_sizes(&mut inside, &mut outside, 64 << 10, 64 << 10)
                .await
        });
    }
}
