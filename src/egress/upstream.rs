//! The proxy that the daemon's own `HTTP_PROXY` and `HTTPS_PROXY` name.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use http_body_util::Empty;
use hyper::{
    HeaderMap, Request,
    header::{HOST, PROXY_AUTHORIZATION},
};
use hyper_util::{
    client::proxy::matcher::{Intercept, Matcher},
    rt::TokioIo,
};
use tokio::net::lookup_host;

use super::{
    destination::{Destination, HTTP_PORT, HTTPS_PORT, Protocol},
    ports::loopback_addresses,
    stream::{HttpConnection, Stream, connect_to_first, start_http, start_tls},
};

pub struct UpstreamProxy(Intercept);

impl UpstreamProxy {
    /// The proxy for `destination`. Loopback and the hosts in `NO_PROXY` have none.
    pub fn find(variables: &Matcher, destination: &Destination) -> Option<Self> {
        if !loopback_addresses(&destination.host).is_empty() {
            return None;
        }
        let is_plain = destination.protocol == Protocol::Http || destination.port == HTTP_PORT;
        let scheme = if is_plain { "http" } else { "https" };
        let url = format!("{scheme}://{destination}").parse().ok()?;
        variables.intercept(&url).map(Self)
    }

    /// Connects to the proxy itself.
    pub async fn open(&self) -> Result<Stream> {
        let url = self.0.uri();
        let host = url.host().unwrap_or_default();
        let (default_port, has_tls) = match url.scheme_str() {
            Some("http") => (HTTP_PORT, false),
            Some("https") => (HTTPS_PORT, true),
            _ => bail!(
                "the daemon's proxy is not an HTTP proxy; add this host to NO_PROXY, or give the \
                 skill `place = \"host\"`"
            ),
        };
        let address = format!("{host}:{}", url.port_u16().unwrap_or(default_port));
        let connecting = async { connect_to_first(lookup_host(&address).await?.collect()).await };
        let stream = connecting
            .await
            .with_context(|| format!("cannot reach the daemon's proxy at {address}"))?;
        if has_tls {
            return start_tls(stream, host).await;
        }
        Ok(stream)
    }

    /// hyper-util's own tunnel is not used, because it drops what a server that speaks first sends
    /// along with the proxy's answer.
    pub async fn tunnel(&self, target: &str) -> Result<Stream> {
        let request = Request::connect(target).header(HOST, target);
        let mut request = request.body(Empty::<Bytes>::new())?;
        self.authorize(request.headers_mut());
        let HttpConnection { mut sender, driver } = start_http(self.open().await?).await?;
        let asking = async move {
            let response = sender.send_request(request).await?;
            let status = response.status();
            ensure!(
                status.is_success(),
                "the daemon's proxy answered {status}; to connect directly, add the host to NO_PROXY"
            );
            Ok(hyper::upgrade::on(response).await?)
        };
        let (tunnel, ()) = tokio::join!(asking, driver);
        Ok(Box::new(TokioIo::new(tunnel?)))
    }

    pub fn authorize(&self, headers: &mut HeaderMap) {
        if let Some(login) = self.0.basic_auth() {
            headers.insert(PROXY_AUTHORIZATION, login.clone());
        }
    }
}
