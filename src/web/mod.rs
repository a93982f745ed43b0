//! The web page. It is a client of the operator's API, and decides nothing itself.
//!
//! Each screen is rendered here as whole HTML. The script in `assets/` posts the actions, and fetches
//! the screen again whenever the daemon reports a change.

mod actions;
mod common;
mod document;
mod error;
mod format;
mod frame;
mod guard;
pub mod markdown;
mod screens;
mod session;
mod streams;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    middleware::{from_fn, from_fn_with_state},
    response::Redirect,
    routing::{get, post},
};
use tokio::net::TcpListener;
use url::Url;

pub use self::common::ROOT;
use self::common::{HOME, SIGN_IN};
use crate::{
    api::{
        client::{Client, DaemonStopped},
        page_types::Visit,
    },
    http::{
        credentials::allowed_host,
        response::plain,
        server::{self, Limits, ListenerHandle, Request},
    },
};

const ASSETS: [(&str, &str, &str); 3] = [
    ("/web/page.css", "text/css", include_str!("assets/page.css")),
    (
        "/web/page.js",
        "text/javascript",
        include_str!("assets/page.js"),
    ),
    (
        "/web/icon.svg",
        "image/svg+xml",
        include_str!("assets/icon.svg"),
    ),
];

const LIMITS: Limits = Limits {
    connections: 256,
    idle: Some(Duration::from_secs(120)),
};

/// Whoever serves these must first check each request's `Host`.
pub fn routes(client: Client) -> Router {
    let daemon = Arc::new(client);
    let private = screens::routes()
        .merge(actions::routes())
        .merge(streams::routes())
        .route("/web/sign-out", post(session::sign_out))
        .fallback(error::no_such_page)
        .layer(from_fn_with_state(daemon.clone(), session::require));
    let mut public = Router::new()
        .route(ROOT, get(Redirect::to(HOME)))
        .route("/", get(Redirect::to(HOME)))
        .route(SIGN_IN, get(session::page).post(session::sign_in));
    for (path, kind, content) in ASSETS {
        public = public.route(path, get(([(CONTENT_TYPE, kind)], content)));
    }
    let all = private.merge(public).layer(from_fn(guard::protect));
    all.with_state(daemon)
}

/// Serves the page alone, to browsers that call this machine localhost or name its address.
pub fn serve(listener: TcpListener, daemon: Client) -> io::Result<ListenerHandle> {
    let port = listener.local_addr()?.port();
    let routes = routes(daemon.clone());
    let handle = move |request: Request, _, &client: &SocketAddr| {
        let routes = routes.clone();
        let daemon = daemon.clone();
        async move {
            if allowed_host(request.headers(), &[]).is_none() {
                return plain(StatusCode::FORBIDDEN, "this Host is not allowed");
            }
            match daemon.is_from_sandbox(&Visit { client, port }).await {
                Ok(true) => plain(StatusCode::FORBIDDEN, "the page is not for sandboxes"),
                // With no daemon, no sandbox has a way out.
                Err(error) if !error.is::<DaemonStopped>() => plain(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the daemon does not answer",
                ),
                _ => server::route(&routes, request).await,
            }
        }
    };
    Ok(server::serve_by_client(listener, LIMITS, handle))
}

/// The code is in the fragment, which a browser sends to no server and no proxy.
pub fn sign_in_link(site: &Url, code: &str) -> Result<Url, url::ParseError> {
    site.join(&format!("{SIGN_IN}#{code}"))
}
