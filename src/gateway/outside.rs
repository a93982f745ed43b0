//! `daemon.listen`: scopes for outside clients, health and metrics.

use std::sync::Arc;

use futures::StreamExt;
use http_body_util::{BodyExt, Either};
use hyper::{
    Method, StatusCode,
    header::{
        ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
        ACCESS_CONTROL_EXPOSE_HEADERS, AUTHORIZATION, HOST, HeaderName, HeaderValue, ORIGIN, VARY,
        WWW_AUTHENTICATE,
    },
    http::uri::Authority,
};
use subtle::ConstantTimeEq;
use tokio::sync::oneshot;

use super::{Gateway, Request, mcp};
use crate::{
    domain::names::Name,
    http::body::{Response, plain, streamed, whole, with_headers},
    tools::{Ask, Caller},
};

fn header(request: &Request, name: HeaderName) -> Option<&str> {
    request
        .headers()
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

/// Localhost or an address: neither can be the name of a site that was rebound to us.
fn is_local(host: &str, any_address: bool) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| any_address || address.is_loopback())
}

impl Gateway {
    pub(super) async fn outside(self: Arc<Self>, request: Request) -> Response {
        if let Err(why) = self.check_browser(&request) {
            return plain(StatusCode::FORBIDDEN, why);
        }
        let origin = request.headers().get(ORIGIN).cloned();
        let mut response = self.route_outside(request).await;
        let Some(origin) = origin else {
            return response;
        };
        // The origin has passed the check, and a browser shows its page nothing without these.
        response
            .headers_mut()
            .insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        let cors = [
            (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
            (ACCESS_CONTROL_ALLOW_HEADERS, "authorization, *"),
            (
                ACCESS_CONTROL_EXPOSE_HEADERS,
                "mcp-session-id, www-authenticate",
            ),
            (VARY, "origin"),
        ];
        with_headers(response, cors)
    }

    async fn route_outside(self: Arc<Self>, request: Request) -> Response {
        match (request.uri().path(), mcp::route(request.uri().path())) {
            // A browser's preflight carries no token.
            _ if request.method() == Method::OPTIONS => plain(StatusCode::NO_CONTENT, ""),
            (_, Some((group, scope))) => {
                match self.authenticate(group, request.headers().get(AUTHORIZATION)) {
                    Some(group) => {
                        self.serve_while_authentic(
                            Caller {
                                group,
                                inside: false,
                                scope,
                            },
                            request,
                        )
                        .await
                    }
                    None => with_headers(
                        plain(
                            StatusCode::UNAUTHORIZED,
                            "this needs the group's bearer token",
                        ),
                        [(WWW_AUTHENTICATE, "Bearer")],
                    ),
                }
            }
            ("/healthz", _) => match self.dispatcher.store.fault() {
                None => plain(StatusCode::OK, "ok"),
                Some(_) => plain(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the store cannot be written",
                ),
            },
            ("/metrics", _) => {
                let (answer, answered) = oneshot::channel();
                let _ = self.dispatcher.daemon.send(Ask::Metrics(answer)).await;
                whole(
                    StatusCode::OK,
                    "text/plain; version=0.0.4",
                    answered.await.unwrap_or_default(),
                )
            }
            _ => plain(StatusCode::NOT_FOUND, "not found"),
        }
    }

    /// Keeps out web pages, but for those that the config lists.
    fn check_browser(&self, request: &Request) -> Result<(), &'static str> {
        let snapshot = self.dispatcher.current.borrow();
        let settings = &snapshot.desired.settings;
        let host = header(request, HOST).and_then(|host| host.parse::<Authority>().ok());
        let listed = |host: &Authority| {
            settings
                .allowed_hosts
                .iter()
                .any(|name| name.eq_ignore_ascii_case(host.host()) || host == &**name)
        };
        if !host
            .as_ref()
            .is_some_and(|host| is_local(host.host(), true) || listed(host))
        {
            return Err("this Host is not in `daemon.allowed_hosts`");
        }
        let own = |origin: &str| {
            host.as_ref().is_some_and(|host| {
                is_local(host.host(), false)
                    && origin.strip_prefix("http://") == Some(host.as_str())
            })
        };
        match header(request, ORIGIN) {
            Some(origin)
                if !own(origin)
                    && !settings
                        .allowed_origins
                        .iter()
                        .any(|listed| listed == origin) =>
            {
                Err("this Origin is not in `daemon.allowed_origins`")
            }
            _ => Ok(()),
        }
    }

    /// An event stream ends when a reload withdraws the token that opened it.
    async fn serve_while_authentic(self: Arc<Self>, caller: Caller, request: Request) -> Response {
        let (group, credential) = (
            caller.group.clone(),
            request.headers().get(AUTHORIZATION).cloned(),
        );
        self.clone().serve_mcp(caller, request).await.map(|body| {
            let Either::Right(stream) = body else {
                return body;
            };
            let mut config = self.dispatcher.current.clone();
            let withdrawn = async move {
                while self.authenticate(&group, credential.as_ref()).is_some()
                    && config.changed().await.is_ok()
                {}
            };
            streamed(stream.into_data_stream().take_until(withdrawn))
        })
    }

    /// A group that does not exist and one with no token look the same as a wrong token.
    fn authenticate(&self, group: &str, credential: Option<&HeaderValue>) -> Option<Name> {
        let (scheme, given) = credential?.to_str().ok()?.split_once(' ')?;
        let group = self.dispatcher.group(group)?;
        let token = group
            .token
            .as_ref()?
            .expose()
            .ok()
            .filter(|token| !token.is_empty())?;
        (scheme.eq_ignore_ascii_case("bearer")
            && bool::from(token.as_bytes().ct_eq(given.as_bytes())))
        .then(|| group.name.clone())
    }
}
