//! `daemon.listen`: scopes for outside clients, the web page, and the routes that need no group's token.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::Router;
use futures::StreamExt;
use http_body_util::{BodyExt, Either};
use hyper::{
    Method, StatusCode,
    header::{
        ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
        ACCESS_CONTROL_EXPOSE_HEADERS, AUTHORIZATION, HeaderName, HeaderValue, ORIGIN, VARY,
        WWW_AUTHENTICATE,
    },
    http::uri::Authority,
};
use tokio::net::TcpListener;

use super::mcp::{self, McpServer};
use crate::{
    config::{
        desired::{Desired, Settings},
        live::LiveConfig,
    },
    domain::names::Name,
    egress::relayed::is_from_sandbox,
    http::{
        credentials::{allowed_host, has_bearer_token, header, is_loopback},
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
    /// The web page serves all under `page_path`. It admits no origin but its own.
    pub page: Router,
    pub page_path: &'static str,
    /// Serves every other path that is not an MCP endpoint, to anyone who can reach the port.
    pub public_routes: Router,
}

impl Port {
    pub fn open(self: &Arc<Self>, listener: TcpListener) -> ListenerHandle {
        // The connections inherit this, and work without it too.
        let _ = socket::set_tcp_nodelay(&listener);
        let port = self.clone();
        server::serve_by_client(listener, LIMITS, move |request, _, client| {
            port.clone().serve(request, *client)
        })
    }

    async fn serve(self: Arc<Self>, request: Request, client: SocketAddr) -> Response {
        let settings = self.config.get().settings.clone();
        let Some(host) = allowed_host(request.headers(), &settings.allowed_hosts) else {
            let reason = "this Host is not in `daemon.allowed_hosts`";
            return plain(StatusCode::FORBIDDEN, reason);
        };
        if request.uri().path().starts_with(self.page_path) {
            if settings
                .listen
                .is_none_or(|own| is_from_sandbox(client, own.port()))
            {
                return plain(StatusCode::FORBIDDEN, "the page is not for sandboxes");
            }
            return Box::pin(server::route(&self.page, request)).await;
        }
        if !is_allowed_origin(&settings, &host, &request) {
            let reason = "this Origin is not in `daemon.allowed_origins`";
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
            is_from_sandbox: false,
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
    let group = desired.groups.get(group)?;
    let token = group.token.as_ref()?.expose().ok()?;
    has_bearer_token(credential, token).then(|| group.name.clone())
}

/// Keeps out web pages, except for those that the config lists.
fn is_allowed_origin(settings: &Settings, host: &Authority, request: &Request) -> bool {
    let Some(origin) = header(request.headers(), ORIGIN) else {
        return true;
    };
    let is_our_own = is_loopback(host) && origin.strip_prefix("http://") == Some(host.as_str());
    let mut listed = settings.allowed_origins.iter();
    is_our_own || listed.any(|allowed| allowed == origin)
}
