//! `daemon.listen`: scopes for outside clients, and whatever routes need no token.

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::Router;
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
use tokio::net::TcpListener;

use super::mcp::{self, McpServer};
use crate::{
    config::{
        desired::{Desired, Settings},
        live::LiveConfig,
    },
    domain::names::Name,
    http::{
        response::{Response, plain, streamed, with_headers},
        server::{self, Limits, ListenerHandle, Request},
    },
    platform::socket,
    tools::Caller,
};

const LIMITS: Limits = Limits {
    connections: 1024,
    idle: Some(Duration::from_secs(120)),
};

/// A browser shows a page nothing of a response without these.
const CORS_HEADERS: [(HeaderName, &str); 4] = [
    (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
    (ACCESS_CONTROL_ALLOW_HEADERS, "authorization, *"),
    (
        ACCESS_CONTROL_EXPOSE_HEADERS,
        "mcp-session-id, www-authenticate",
    ),
    (VARY, "origin"),
];

pub struct Port {
    pub config: LiveConfig,
    pub mcp: Arc<McpServer>,
    /// Serves every path that is not an MCP endpoint, to anyone who can reach the port.
    pub public_routes: Router,
}

impl Port {
    pub fn open(self: &Arc<Self>, listener: TcpListener) -> ListenerHandle {
        // The connections inherit this, and work without it too.
        let _ = socket::set_tcp_nodelay(&listener);
        let port = self.clone();
        server::serve(listener, LIMITS, move |request, _| {
            port.clone().serve(request)
        })
    }

    async fn serve(self: Arc<Self>, request: Request) -> Response {
        if let Err(reason) = check_browser(&self.config.get().settings, &request) {
            return plain(StatusCode::FORBIDDEN, reason);
        }
        let origin = request.headers().get(ORIGIN).cloned();
        let mut response = self.route(request).await;
        if let Some(origin) = origin {
            response
                .headers_mut()
                .insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            response = with_headers(response, CORS_HEADERS);
        }
        response
    }

    async fn route(&self, request: Request) -> Response {
        // A browser's preflight request carries no token.
        if request.method() == Method::OPTIONS {
            return plain(StatusCode::NO_CONTENT, "");
        }
        let Some((group, scope)) = mcp::route(request.uri().path()) else {
            return Box::pin(server::route(&self.public_routes, request)).await;
        };
        let credential = request.headers().get(AUTHORIZATION).cloned();
        let Some(group) = authenticate(&self.config.get(), group, credential.as_ref()) else {
            let refusal = plain(
                StatusCode::UNAUTHORIZED,
                "this needs the group's bearer token",
            );
            return with_headers(refusal, [(WWW_AUTHENTICATE, "Bearer")]);
        };
        let caller = Caller {
            group: group.clone(),
            inside: false,
            scope,
        };
        let response = mcp::serve_http(self.mcp.clone(), caller, request).await;
        response.map(|body| {
            let Either::Right(events) = body else {
                return body;
            };
            // An event stream ends when a reload withdraws the token that opened it.
            let config = self.config.clone();
            let withdrawn = async move {
                config
                    .wait_until(|desired| {
                        authenticate(desired, &group, credential.as_ref()).is_none()
                    })
                    .await;
            };
            streamed(events.into_data_stream().take_until(withdrawn))
        })
    }
}

/// A group that does not exist, and one that has no token, look the same as a wrong token.
fn authenticate(desired: &Desired, group: &str, credential: Option<&HeaderValue>) -> Option<Name> {
    let (scheme, given) = credential?.to_str().ok()?.split_once(' ')?;
    let group = desired.groups.get(group)?;
    let token = group
        .token
        .as_ref()?
        .expose()
        .ok()
        .filter(|token| !token.is_empty())?;
    let is_right = scheme.eq_ignore_ascii_case("bearer")
        && bool::from(token.as_bytes().ct_eq(given.as_bytes()));
    is_right.then(|| group.name.clone())
}

/// Keeps out web pages, except for those that the config lists.
fn check_browser(settings: &Settings, request: &Request) -> Result<(), &'static str> {
    let host = header(request, HOST).and_then(|host| host.parse::<Authority>().ok());
    let Some(host) = host.filter(|host| is_allowed_host(settings, host)) else {
        return Err("this Host is not in `daemon.allowed_hosts`");
    };
    let Some(origin) = header(request, ORIGIN) else {
        return Ok(());
    };
    let is_loopback =
        is_localhost(&host) || address_of(&host).is_some_and(|address| address.is_loopback());
    let is_our_own = is_loopback && origin.strip_prefix("http://") == Some(host.as_str());
    if is_our_own
        || settings
            .allowed_origins
            .iter()
            .any(|allowed| allowed == origin)
    {
        return Ok(());
    }
    Err("this Origin is not in `daemon.allowed_origins`")
}

/// Neither localhost nor an address can be the name of a site that DNS has rebound to us.
fn is_allowed_host(settings: &Settings, host: &Authority) -> bool {
    let is_listed = |name: &String| name.eq_ignore_ascii_case(host.host()) || host == name.as_str();
    is_localhost(host) || address_of(host).is_some() || settings.allowed_hosts.iter().any(is_listed)
}

fn is_localhost(host: &Authority) -> bool {
    host.host().eq_ignore_ascii_case("localhost")
}

fn address_of(host: &Authority) -> Option<IpAddr> {
    host.host().trim_matches(['[', ']']).parse().ok()
}

/// A header that is not text reads as empty, and not as absent.
fn header(request: &Request, name: HeaderName) -> Option<&str> {
    request
        .headers()
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}
