//! The web proxy. It resolves a name, judges the address, and connects to that same address.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use futures::{TryStreamExt, future::select_ok};
use http_body_util::BodyExt;
use hyper::{
    HeaderMap, Method, StatusCode,
    header::{CONNECTION, HOST},
    http::uri::Authority,
};
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use tokio::{
    io::copy_bidirectional_with_sizes,
    net::{TcpStream, lookup_host},
    time::{sleep, timeout},
};
use url::Host;

use super::{client::Client, ports};
use crate::{
    domain::{audit::AuditKind, hints::Hints, tasks::Tasks},
    http::{
        response::{HttpError, Response, plain, streamed, switching_protocols},
        server::{ConnectionPermit, Request},
    },
    policy::address::{HostAccess, is_public, parse_host},
    store::Store,
    wire::network::PORTS_PATH,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const TUNNEL_BUFFER: usize = 64 << 10;

/// A name's addresses are tried this long after each other, and the first to answer wins. So a dead
/// IPv6 route costs a moment, and not the whole timeout.
const ATTEMPT_INTERVAL: Duration = Duration::from_millis(250);
const MAX_ATTEMPTS: u32 = 16;

/// Headers that are about one connection, and are not passed on.
const HOP_HEADERS: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "proxy-authenticate",
    "te",
    "upgrade",
];

pub struct EgressProxy {
    /// Absent in a command that runs a skill by itself.
    pub store: Option<Store>,
    pub hints: Hints,
    pub tasks: Tasks,
}

/// Where a client wants to connect to.
struct Destination {
    client: Client,
    host: Host,
    port: u16,
}

impl EgressProxy {
    pub async fn serve(
        &self,
        client: &Client,
        mut request: Request,
        permit: ConnectionPermit,
    ) -> Response {
        if request.uri() == PORTS_PATH {
            let updates = ports::send_updates(client.clone(), hyper::upgrade::on(&mut request));
            self.tasks.spawn_until_shutdown(async move {
                let _ = updates.await;
                drop(permit);
            });
            return switching_protocols();
        }
        let authority = request.uri().authority();
        let subject =
            authority.map_or_else(String::new, |to| format!("{}:{}", to.host(), port_of(to)));
        // This comes first, since a caller that hangs up ends this function wherever it is.
        self.audit(client, AuditKind::Web, &subject, request.method().as_str());
        self.forward(client, request, permit)
            .await
            .unwrap_or_else(|error| {
                let kind = if error.status == StatusCode::FORBIDDEN {
                    AuditKind::Refusal
                } else {
                    AuditKind::Error
                };
                self.audit(client, kind, &subject, &error.message);
                error.to_response()
            })
    }

    fn audit(&self, client: &Client, kind: AuditKind, subject: &str, detail: &str) {
        if let Some(store) = &self.store {
            store.audit(client.group(), kind, subject, detail);
        }
    }

    async fn forward(
        &self,
        client: &Client,
        mut request: Request,
        permit: ConnectionPermit,
    ) -> Result<Response, HttpError> {
        let is_tunnel = request.method() == Method::CONNECT;
        let is_http = request.uri().scheme_str() == Some("http");
        let authority = request
            .uri()
            .authority()
            .filter(|_| is_tunnel || is_http)
            .cloned();
        let authority =
            authority.ok_or_else(|| bad_request("ask for an http:// URL, or use CONNECT"))?;
        let host = parse_host(authority.host()).map_err(bad_request)?;
        let destination = Destination {
            client: client.clone(),
            host,
            port: port_of(&authority),
        };
        let access = client.network().access(&destination.host, destination.port);
        let Ok(connected) = timeout(CONNECT_TIMEOUT, connect(&destination, access)).await else {
            return Err(HttpError::new(
                StatusCode::GATEWAY_TIMEOUT,
                format!("{} did not answer", destination.host),
            ));
        };
        let mut upstream = connected?;

        if is_tunnel {
            let upgrade = hyper::upgrade::on(&mut request);
            self.carry_while_allowed(destination, access, permit, async move {
                if let Ok(client) = upgrade.await {
                    let mut client = TokioIo::new(client);
                    let _ = copy_bidirectional_with_sizes(
                        &mut client,
                        &mut upstream,
                        TUNNEL_BUFFER,
                        TUNNEL_BUFFER,
                    )
                    .await;
                }
            });
            return Ok(plain(StatusCode::OK, ""));
        }
        let handshake = hyper::client::conn::http1::handshake(TokioIo::new(upstream));
        let (mut sender, connection) = handshake.await.map_err(server_broke_off)?;
        self.carry_while_allowed(destination, access, permit, connection);
        address_to_server(&mut request, &authority)?;
        let mut response = sender
            .send_request(request)
            .await
            .map_err(server_broke_off)?;
        remove_hop_headers(response.headers_mut());
        Ok(response.map(|body| streamed(body.into_data_stream().map_err(io::Error::other))))
    }

    /// Runs a connection until it ends, or until a reload takes away the access that it was opened
    /// with.
    fn carry_while_allowed(
        &self,
        destination: Destination,
        access: HostAccess,
        permit: ConnectionPermit,
        connection: impl Future + Send + 'static,
    ) {
        let Destination { client, host, port } = destination;
        self.tasks.spawn_until_shutdown(async move {
            tokio::select! {
                _ = connection => {}
                () = client.wait_until(|network| network.access(&host, port) < access) => {}
            }
            drop(permit);
        });
    }
}

async fn connect(destination: &Destination, access: HostAccess) -> Result<TcpStream, HttpError> {
    let Destination { client, host, port } = destination;
    let refused = |reason: &str| {
        HttpError::new(
            StatusCode::FORBIDDEN,
            format!("{host}:{port} is refused: {reason}"),
        )
    };
    let failed = |error: io::Error| {
        HttpError::new(
            StatusCode::BAD_GATEWAY,
            format!("cannot reach {host}:{port}: {error}"),
        )
    };
    // Even a lookup would carry data out, so this comes first.
    if access == HostAccess::Refused {
        return Err(refused(&format!(
            "the {}'s `network` does not allow it",
            client.kind()
        )));
    }
    let mut addresses: Vec<SocketAddr> = lookup_host(format!("{host}:{port}"))
        .await
        .map_err(failed)?
        .collect();
    if access == HostAccess::PublicAddress {
        let own = own_networks().map_err(failed)?;
        addresses.retain(|address| is_public(address.ip(), &own));
        if addresses.is_empty() {
            return Err(refused(
                "it is not a public address, and `network` does not name this host and port",
            ));
        }
    }
    connect_to_first(addresses).await.map_err(failed)
}

async fn connect_to_first(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    if addresses.is_empty() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let attempts = (0..MAX_ATTEMPTS).zip(addresses).map(|(index, address)| {
        Box::pin(async move {
            if index > 0 {
                sleep(ATTEMPT_INTERVAL * index).await;
            }
            TcpStream::connect(address).await
        })
    });
    let (stream, _) = select_ok(attempts).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// The host's own IPv4 addresses, and its IPv6 subnets.
fn own_networks() -> io::Result<Vec<IpNet>> {
    let network =
        |address: IpAddr| IpNet::new(address, if address.is_ipv4() { 32 } else { 64 }).ok();
    Ok(if_addrs::get_if_addrs()?
        .iter()
        .filter_map(|interface| network(interface.ip()))
        .collect())
}

/// Turns a request to a proxy into one to the server itself.
fn address_to_server(request: &mut Request, authority: &Authority) -> Result<(), HttpError> {
    remove_hop_headers(request.headers_mut());
    // One server may hold many sites, and only this one was judged.
    let without_user = authority.as_str().rsplit('@').next().unwrap_or_default();
    let host = without_user
        .parse()
        .map_err(|_| bad_request("the host is malformed"))?;
    request.headers_mut().insert(HOST, host);
    *request.uri_mut() = request
        .uri()
        .path_and_query()
        .cloned()
        .map(Into::into)
        .unwrap_or_default();
    Ok(())
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    let listed = headers
        .get(CONNECTION)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
        .to_owned();
    for name in listed.split(',').chain(HOP_HEADERS) {
        headers.remove(name.trim());
    }
}

fn port_of(authority: &Authority) -> u16 {
    authority.port_u16().unwrap_or(80)
}

fn bad_request(message: impl ToString) -> HttpError {
    HttpError::new(StatusCode::BAD_REQUEST, message)
}

fn server_broke_off(error: hyper::Error) -> HttpError {
    HttpError::new(
        StatusCode::BAD_GATEWAY,
        format!("the server broke off: {error}"),
    )
}
