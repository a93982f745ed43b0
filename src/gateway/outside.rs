//! `daemon.listen`: scopes for outside clients, health and metrics.

use std::sync::Arc;

use hyper::{
    StatusCode,
    header::{AUTHORIZATION, HOST, HeaderName, ORIGIN, WWW_AUTHENTICATE},
    http::uri::Authority,
};
use subtle::ConstantTimeEq;
use tokio::sync::oneshot;

use super::{
    Gateway, Request,
    http::{Response, plain, whole, with_headers},
    mcp,
};
use crate::dispatch::{Ask, Caller};

fn header(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Localhost or an address: neither can be the name of a site that was rebound to us.
fn is_local(host: &str, any_address: bool) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| any_address || address.is_loopback())
}

impl Gateway {
    pub(super) async fn outside(self: Arc<Self>, request: Request) -> Response {
        if let Err(why) = self.check_browser(&request) {
            return plain(StatusCode::FORBIDDEN, why);
        }
        match (request.uri().path(), mcp::route(request.uri().path())) {
            (_, Some((group, scope))) => match self.authenticate(group, &request) {
                Some(group) => self.serve_mcp(Caller { group, inside: false, scope }, request).await,
                None => with_headers(
                    plain(StatusCode::UNAUTHORIZED, "this needs the group's bearer token"),
                    [(WWW_AUTHENTICATE, "Bearer")],
                ),
            },
            ("/healthz", _) => match self.dispatcher.store.fault() {
                None => plain(StatusCode::OK, "ok"),
                Some(_) => plain(StatusCode::SERVICE_UNAVAILABLE, "the store cannot be written"),
            },
            ("/metrics", _) => {
                let (answer, answered) = oneshot::channel();
                let _ = self.dispatcher.daemon.send(Ask::Metrics(answer)).await;
                whole(StatusCode::OK, "text/plain; version=0.0.4", answered.await.unwrap_or_default())
            }
            _ => plain(StatusCode::NOT_FOUND, "not found"),
        }
    }

    /// Keeps web pages out.
    fn check_browser(&self, request: &Request) -> Result<(), &'static str> {
        let snapshot = self.dispatcher.current.borrow();
        let settings = &snapshot.desired.settings;
        let host = header(request, HOST).and_then(|host| host.parse::<Authority>().ok());
        let listed = |host: &Authority| {
            settings.allowed_hosts.iter().any(|name| name.eq_ignore_ascii_case(host.host()) || host == &**name)
        };
        if !host.as_ref().is_some_and(|host| is_local(host.host(), true) || listed(host)) {
            return Err("this Host is not in `daemon.allowed_hosts`");
        }
        let own = |origin: &str| {
            host.as_ref().is_some_and(|host| {
                is_local(host.host(), false) && origin.strip_prefix("http://") == Some(host.as_str())
            })
        };
        match header(request, ORIGIN) {
            Some(origin) if !own(origin) && !settings.allowed_origins.iter().any(|listed| listed == origin) => {
                Err("this Origin is not in `daemon.allowed_origins`")
            }
            _ => Ok(()),
        }
    }

    /// A group that does not exist and one with no token look the same as a wrong token.
    fn authenticate(&self, group: &str, request: &Request) -> Option<crate::rules::names::Name> {
        let (scheme, given) = header(request, AUTHORIZATION)?.split_once(' ')?;
        let group = self.dispatcher.group(group)?;
        let token = group.token.as_ref()?.expose().ok().filter(|token| !token.is_empty())?;
        (scheme.eq_ignore_ascii_case("bearer") && bool::from(token.as_bytes().ct_eq(given.as_bytes())))
            .then(|| group.name.clone())
    }
}
