//! The web proxy. It resolves a name, judges the address, and connects to that same address.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use futures::TryStreamExt;
use http_body_util::BodyExt;
use hyper::{
    HeaderMap, Method, StatusCode,
    header::{CONNECTION, HOST},
};
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use tokio::{net::TcpStream, time::timeout};
use url::Host;

use crate::{
    domain::{audit::AuditKind, names::Name},
    gateway::{Gateway, Request, Seat},
    http::body::{Refusal, Response, plain, streamed},
    policy::address::{Reach, is_public, parse_host},
};

const DEADLINE: Duration = Duration::from_secs(20);
const BUFFER: usize = 64 << 10;

impl Gateway {
    pub(super) async fn proxy_web(
        self: Arc<Self>,
        group: Name,
        request: Request,
        seat: Seat,
    ) -> Response {
        let destination = request
            .uri()
            .authority()
            .map(|to| format!("{}:{}", to.host(), to.port_u16().unwrap_or(80)))
            .unwrap_or_default();
        let store = self.dispatcher.store.clone();
        // First, since a caller that hangs up ends this where it stands.
        store.audit(
            &group,
            AuditKind::Web,
            &destination,
            request.method().as_str(),
        );
        self.forward(group.clone(), request, seat)
            .await
            .unwrap_or_else(|(status, why)| {
                store.audit(
                    &group,
                    if status == StatusCode::FORBIDDEN {
                        AuditKind::Refusal
                    } else {
                        AuditKind::Error
                    },
                    &destination,
                    &why,
                );
                plain(status, &why)
            })
    }

    async fn forward(
        self: Arc<Self>,
        group: Name,
        mut request: Request,
        seat: Seat,
    ) -> Result<Response, Refusal> {
        let (uri, tunnel) = (request.uri().clone(), request.method() == Method::CONNECT);
        let bad = |why: &str| (StatusCode::BAD_REQUEST, why.to_owned());
        let authority = uri
            .authority()
            .filter(|_| tunnel || uri.scheme_str() == Some("http"));
        let authority = authority.ok_or_else(|| bad("ask for an http:// URL, or use CONNECT"))?;
        let (host, port) = (
            parse_host(authority.host()).map_err(|why| bad(&why))?,
            authority.port_u16().unwrap_or(80),
        );
        let reach = self.web_reach(&group, &host, port);
        let connected = timeout(DEADLINE, connect(&host, port, reach)).await;
        let mut upstream = connected.map_err(|_| {
            (
                StatusCode::GATEWAY_TIMEOUT,
                format!("{host} did not answer"),
            )
        })??;

        // A connection lasts only as long as the config allows it.
        let gateway = self.clone();
        let revoked = async move {
            let mut current = gateway.dispatcher.current.clone();
            while gateway.web_reach(&group, &host, port) >= reach && current.changed().await.is_ok()
            {
            }
        };
        let own = |work| {
            let until_revoked = futures::future::select(work, Box::pin(revoked));
            self.with.tasks.spawn(
                self.with
                    .tasks
                    .shutdown()
                    .clone()
                    .run_until_cancelled_owned(async move { (drop(until_revoked.await), seat) }),
            );
        };
        if tunnel {
            let upgrade = hyper::upgrade::on(&mut request);
            own(futures::FutureExt::boxed(async move {
                if let Ok(client) = upgrade.await {
                    let _ = tokio::io::copy_bidirectional_with_sizes(
                        &mut TokioIo::new(client),
                        &mut upstream,
                        BUFFER,
                        BUFFER,
                    )
                    .await;
                }
            }));
            return Ok(plain(StatusCode::OK, ""));
        }

        let broke = |error: hyper::Error| {
            (
                StatusCode::BAD_GATEWAY,
                format!("the server broke off: {error}"),
            )
        };
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(upstream))
                .await
                .map_err(broke)?;
        own(Box::pin(async move { drop(connection.await) }));
        strip_hop_headers(request.headers_mut());
        // One server may hold many sites, and only this one was judged.
        let named = authority.as_str().rsplit('@').next().unwrap_or_default();
        request.headers_mut().insert(
            HOST,
            named.parse().map_err(|_| bad("the host is malformed"))?,
        );
        *request.uri_mut() = uri
            .path_and_query()
            .cloned()
            .map(Into::into)
            .unwrap_or_default();
        let mut response = sender.send_request(request).await.map_err(broke)?;
        strip_hop_headers(response.headers_mut());
        Ok(response.map(|body| streamed(body.into_data_stream().map_err(std::io::Error::other))))
    }

    fn web_reach(&self, group: &str, host: &Host, port: u16) -> Reach {
        self.dispatcher
            .group(group)
            .map_or(Reach::Refused, |group| group.network.reach(host, port))
    }
}

async fn connect(host: &Host, port: u16, reach: Reach) -> Result<TcpStream, Refusal> {
    let forbidden = |why: &str| {
        (
            StatusCode::FORBIDDEN,
            format!("{host}:{port} is refused: {why}"),
        )
    };
    let failed = |error: std::io::Error| {
        (
            StatusCode::BAD_GATEWAY,
            format!("cannot reach {host}:{port}: {error}"),
        )
    };
    // Even a lookup would carry data out, so this comes first.
    if reach == Reach::Refused {
        return Err(forbidden("the group's `network` does not allow it"));
    }
    let mut addresses: Vec<SocketAddr> = tokio::net::lookup_host(format!("{host}:{port}"))
        .await
        .map_err(failed)?
        .collect();
    if reach == Reach::PublicAddress {
        let own = own_networks().map_err(failed)?;
        addresses.retain(|address| is_public(address.ip(), &own));
        if addresses.is_empty() {
            return Err(forbidden(
                "it is not a public address, and `network` does not name this host and port",
            ));
        }
    }
    // The first to answer wins, so a dead IPv6 route costs a moment and not the deadline.
    let attempt = |(place, address): (usize, SocketAddr)| {
        Box::pin(async move {
            if place > 0 {
                tokio::time::sleep(Duration::from_millis(250) * place as u32).await;
            }
            TcpStream::connect(address)
                .await
                .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
        })
    };
    if addresses.is_empty() {
        return Err(failed(std::io::ErrorKind::NotFound.into()));
    }
    Ok(
        futures::future::select_ok(addresses.into_iter().take(16).enumerate().map(attempt))
            .await
            .map_err(failed)?
            .0,
    )
}

/// The host's own IPv4 addresses, and its IPv6 subnets.
fn own_networks() -> std::io::Result<Vec<IpNet>> {
    let network = |address: std::net::IpAddr| {
        IpNet::new(address, if address.is_ipv4() { 32 } else { 64 }).ok()
    };
    Ok(if_addrs::get_if_addrs()?
        .iter()
        .filter_map(|interface| network(interface.ip()))
        .collect())
}

fn strip_hop_headers(headers: &mut HeaderMap) {
    let named = headers
        .get(CONNECTION)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
        .to_owned();
    let fixed =
        "connection,keep-alive,proxy-connection,proxy-authorization,proxy-authenticate,te,upgrade";
    for name in named.split(',').chain(fixed.split(',')) {
        headers.remove(name.trim());
    }
}
