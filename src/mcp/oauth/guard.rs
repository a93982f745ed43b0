//! Makes the HTTP requests of a login, and only to addresses that have been judged.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use http_body_util::{BodyExt, Limited};
use oauth2::{HttpRequest, HttpResponse};
use reqwest::redirect;
use rmcp::transport::auth::{OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};
use tokio::{net::lookup_host, time::timeout};
use url::{Host, Url};

use crate::{
    egress::own_networks,
    http::client::builder_for,
    policy::oauth::{ServerLocation, has_tls},
};

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BODY_BYTES: usize = 1 << 20;

pub struct Guard {
    pub server_location: ServerLocation,
    server: Option<ResolvedHost>,
}

struct ResolvedHost {
    name: String,
    addresses: Vec<IpAddr>,
}

impl Guard {
    /// For a new login. The server's host is looked up only once, so that it cannot be judged at an
    /// inner address and then answer from a public one.
    pub async fn for_server(url: &Url) -> Result<Self> {
        let addresses = resolve(url).await?;
        Ok(Self {
            server_location: ServerLocation::of(url, &addresses, &own_networks()?),
            server: Some(ResolvedHost {
                name: url.host_str().unwrap_or_default().into(),
                addresses,
            }),
        })
    }

    /// For a stored login, with the location that was found when it was made.
    pub fn for_location(server_location: ServerLocation) -> Self {
        Self {
            server_location,
            server: None,
        }
    }

    /// The addresses of the URL's host, if the login may use the URL.
    pub async fn check(&self, url: &Url) -> Result<Vec<IpAddr>> {
        let refused = || format!("refused to use {url}");
        has_tls(url).with_context(refused)?;
        let addresses = match &self.server {
            Some(server) if url.host_str() == Some(&server.name) => server.addresses.clone(),
            _ => resolve(url).await?,
        };
        self.server_location
            .check(url, &addresses, &own_networks()?)
            .with_context(refused)?;
        Ok(addresses)
    }

    /// A client for `url` alone. It connects to the addresses that were judged, and follows no
    /// redirect. rmcp follows those of discovery itself, each with a new request.
    pub async fn client_for(&self, url: &Url) -> Result<reqwest::Client> {
        let addresses = self.check(url).await?.into_iter();
        let sockets: Vec<_> = addresses.map(|ip| SocketAddr::new(ip, 0)).collect();
        let builder = builder_for(url)
            .resolve_to_addrs(url.host_str().unwrap_or_default(), &sockets)
            .redirect(redirect::Policy::none())
            .user_agent(concat!("nonnaclaw/", env!("CARGO_PKG_VERSION")))
            .timeout(TIMEOUT);
        Ok(builder.build()?)
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse> {
        let request = reqwest::Request::try_from(request)?;
        let client = self.client_for(request.url()).await?;
        read_whole(client.execute(request).await?).await
    }
}

impl OAuthHttpClient for Guard {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let outcome = self.send(request.request).await;
            // rmcp shows only the outermost cause of some errors.
            outcome.map_err(|error| format!("{error:#}").into())
        })
    }
}

pub async fn read_whole(response: reqwest::Response) -> Result<HttpResponse> {
    let (head, body) = hyper::Response::<reqwest::Body>::from(response).into_parts();
    let body = Limited::new(body, MAX_BODY_BYTES).collect().await;
    let body = body.map_err(|error| anyhow!("cannot read the answer: {error}"))?;
    Ok(HttpResponse::from_parts(head, body.to_bytes().into()))
}

async fn resolve(url: &Url) -> Result<Vec<IpAddr>> {
    let name = match url.host().context("the address has no host")? {
        Host::Ipv4(address) => return Ok(vec![address.into()]),
        Host::Ipv6(address) => return Ok(vec![address.into()]),
        Host::Domain(name) => name,
    };
    let cannot_find = || format!("cannot find the host {name}");
    let found = timeout(TIMEOUT, lookup_host((name, 0))).await;
    let found = found.with_context(cannot_find)?.with_context(cannot_find)?;
    let addresses: Vec<_> = found.map(|socket| socket.ip()).collect();
    ensure!(!addresses.is_empty(), cannot_find());
    Ok(addresses)
}

#[cfg(test)]
mod tests {
    use std::{io::ErrorKind, net::TcpListener};

    use super::*;

    #[tokio::test]
    async fn a_public_server_cannot_name_loopback_in_any_spelling() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        let guard = Guard::for_location(ServerLocation::Public);
        for host in ["127.0.0.1", "0x7f.0.0.1", "[::ffff:7f00:1]", "localhost"] {
            let request = hyper::Request::get(format!("https://{host}:{port}/token"));
            let error = guard.send(request.body(vec![]).unwrap()).await.unwrap_err();
            assert!(format!("{error:#}").contains("inner address"), "{error:#}");
        }
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}
