//! The MCP endpoints that clients call. The protocol itself is in `mcp::server`.
//!
//! A transport (`http`, `legacy_sse` or `stream`) hands a client's messages to the `responder`.
//! That keeps track of cancellation and of the quota, and has `methods` carry out each request.
//! The `notifier` tells clients of the `changes` that they have subscribed to.

mod cancellation;
mod capabilities;
mod changes;
mod client;
mod event_stream;
mod http;
mod legacy_sse;
mod methods;
mod notifier;
mod quota;
mod responder;
mod stream;
mod subscriptions;

use std::sync::Arc;

use bytes::Bytes;
use futures::Stream;
use tokio::sync::{mpsc, watch};

use self::{
    changes::ChangeWatcher, client::Client, http::HttpTransport, legacy_sse::LegacySseTransport,
    methods::Methods, notifier::Notifier, responder::Responder, stream::StreamTransport,
};
use crate::{
    config::live::LiveConfig,
    http::{quota::Quotas, response::Response, server::Request},
    store::Store,
    tools::{Caller, Dispatcher, Relay},
};

pub struct McpServer {
    http: HttpTransport,
    stream: StreamTransport,
}

impl McpServer {
    /// `bridges_changed` changes when the state or the lists of any bridge do.
    pub fn new(
        dispatcher: Dispatcher,
        relay: Relay,
        config: LiveConfig,
        bridges_changed: watch::Sender<()>,
        quotas: Arc<Quotas>,
        store: Store,
    ) -> Self {
        let dispatcher = Arc::new(dispatcher);
        let relay = Arc::new(relay);
        let watcher = ChangeWatcher {
            dispatcher: dispatcher.clone(),
            relay: relay.clone(),
            config: config.clone(),
            bridges_changed,
        };
        let notifier = Arc::new(Notifier::new(watcher, relay.clone(), config.clone()));
        let methods = Methods {
            dispatcher: dispatcher.clone(),
            relay,
            notifier: notifier.clone(),
            config: config.clone(),
        };
        let responder = Arc::new(Responder::new(methods, quotas.clone()));
        let stream = StreamTransport {
            responder: responder.clone(),
            notifier: notifier.clone(),
        };
        let http = HttpTransport {
            responder,
            notifier,
            legacy_sse: LegacySseTransport::new(stream.clone()),
            dispatcher,
            config,
            quotas,
            store,
        };
        Self { http, stream }
    }
}

/// The group and the scope that a path names.
pub fn route(path: &str) -> Option<(&str, Option<String>)> {
    let rest = path.strip_prefix("/mcp/")?.trim_end_matches('/');
    match rest.split_once('/') {
        Some((group, scope)) => Some((group, Some(scope.into()))),
        None => Some((rest, None)),
    }
}

/// Answers one HTTP request to an MCP endpoint.
pub async fn serve_http(server: Arc<McpServer>, caller: Caller, request: Request) -> Response {
    server.http.serve(caller, request).await
}

/// Serves a client that has one stream for each direction, until its messages have ended and are
/// all answered.
pub async fn serve_stream(
    server: Arc<McpServer>,
    caller: Caller,
    incoming: impl Stream<Item: AsRef<[u8]>>,
    outgoing: mpsc::Sender<Bytes>,
) {
    let client = Client::with_new_session(caller);
    server.stream.serve(&client, incoming, &outgoing).await;
}
