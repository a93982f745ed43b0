//! The Streamable HTTP transport. It passes the requests of 2024-11-05 clients on to `legacy_sse`.

use std::sync::Arc;

use bytes::Bytes;
use hyper::{HeaderMap, Method, StatusCode, header::ALLOW};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::{
    client::Client,
    event_stream::event_stream,
    legacy_sse::{self, LegacySseTransport},
    notifier::Notifier,
    quota::CountedBytes,
    responder::Responder,
};
use crate::{
    config::live::LiveConfig,
    domain::{audit::AuditKind, ids::random_id},
    http::{
        body::{self, RequestBody},
        quota::Quotas,
        response::{Response, plain, whole, with_headers},
        server::Request,
    },
    mcp::{
        protocol::SESSION_HEADER,
        rpc,
        server::{Message, Messages, headers, parse, response},
    },
    store::Store,
    tools::{Caller, Dispatcher},
};

const JSON: &str = "application/json";

pub struct HttpTransport {
    pub responder: Arc<Responder>,
    pub notifier: Arc<Notifier>,
    pub legacy_sse: LegacySseTransport,
    /// Knows which arguments of a tool are repeated in headers.
    pub dispatcher: Arc<Dispatcher>,
    pub config: LiveConfig,
    pub quotas: Arc<Quotas>,
    pub store: Store,
}

impl HttpTransport {
    pub async fn serve(&self, caller: Caller, request: Request) -> Response {
        if !self.endpoint_exists(&caller) {
            let path = request.uri().path();
            self.store
                .audit(&caller.group, AuditKind::Refusal, path, "no such scope");
            return plain(StatusCode::NOT_FOUND, "this group has no such scope");
        }
        let session = headers::session(request.headers()).unwrap_or_default();
        let client = Client {
            caller,
            session: session.into(),
        };
        match *request.method() {
            Method::POST => self.post(client, request).await,
            Method::GET => self.get(client, &request),
            _ => method_not_allowed(),
        }
    }

    fn endpoint_exists(&self, caller: &Caller) -> bool {
        let Some(group) = self.config.group(&caller.group) else {
            return false;
        };
        let scope = caller.scope.as_deref();
        scope.is_none_or(|scope| group.scopes.contains_key(scope))
    }

    /// Opens an event stream. With a session it carries that session's notifications, and without
    /// one it starts a session of 2024-11-05.
    fn get(&self, client: Client, request: &Request) -> Response {
        if !headers::accepts_event_stream(request.headers()) {
            return method_not_allowed();
        }
        if client.has_session() {
            let notifier = self.notifier.clone();
            return event_stream(": open\n\n".into(), async move |outgoing| {
                notifier.notify_session(&client, &outgoing).await;
            });
        }
        if headers::is_stateless(request.headers()) {
            return method_not_allowed();
        }
        self.legacy_sse.open(client.caller, request.uri().path())
    }

    async fn post(&self, client: Client, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let group = &client.caller.group;
        let quota = self.quotas.of(group);
        // The permit is kept until the request is answered.
        let RequestBody { bytes, permit, .. } = match body::read(body, &quota.request_bytes).await {
            Ok(body) => body,
            Err(error) => return error.to_response(),
        };
        if let Some(session) = legacy_sse::session_in(&head.uri) {
            let body = CountedBytes::new(bytes, permit);
            return self.legacy_sse.post(group, session, body).await;
        }
        let messages = match parse(&bytes) {
            Ok(messages) => messages,
            Err(refusal) => return whole(StatusCode::BAD_REQUEST, JSON, refusal),
        };
        drop(bytes);

        let first = messages.first();
        let checked = self.check_headers(&client.caller, &head.headers, first);
        if let Err(error) = checked.await {
            return whole(StatusCode::BAD_REQUEST, JSON, response::error(first, error));
        }
        if messages.any(Message::wants_notifications)
            && headers::accepts_event_stream(&head.headers)
        {
            return self.respond_with_events(client, messages, permit);
        }
        match self.responder.respond(&client, &messages, None).await {
            Some(body) => json_response(first, body),
            None => plain(StatusCode::ACCEPTED, ""),
        }
    }

    async fn check_headers(
        &self,
        caller: &Caller,
        header_map: &HeaderMap,
        message: &Message,
    ) -> Result<(), Value> {
        headers::check(header_map, message)?;
        let Some(tool) = headers::tool_to_check(message) else {
            return Ok(());
        };
        let arguments = message.params.raw_arguments().unwrap_or("{}");
        let expected = self
            .dispatcher
            .header_arguments(caller, tool, arguments)
            .await;
        headers::check_arguments(header_map, &expected.unwrap_or_default())
    }

    /// `permit` is the request's share of the quota.
    fn respond_with_events(
        &self,
        client: Client,
        messages: Messages,
        permit: OwnedSemaphorePermit,
    ) -> Response {
        let responder = self.responder.clone();
        event_stream(String::new(), async move |outgoing| {
            if let Some(response) = responder.respond(&client, &messages, Some(&outgoing)).await {
                let _ = outgoing.send(response).await;
            }
            drop(permit);
        })
    }
}

/// The HTTP response that carries `body`, our JSON-RPC response to `request`.
fn json_response(request: &Message, body: Bytes) -> Response {
    let mut response = whole(status_of(request, &body), JSON, body);
    if request.is_initialize()
        && let Ok(session) = random_id().parse()
    {
        response.headers_mut().insert(SESSION_HEADER, session);
    }
    response
}

/// From 2026-07-28, some JSON-RPC errors have an HTTP status of their own.
fn status_of(request: &Message, body: &[u8]) -> StatusCode {
    if !request.is_stateless() {
        return StatusCode::OK;
    }
    match response::error_code(request, body) {
        Some(rpc::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(rpc::UNSUPPORTED_VERSION..=rpc::HEADER_MISMATCH) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

fn method_not_allowed() -> Response {
    let response = plain(StatusCode::METHOD_NOT_ALLOWED, "post JSON-RPC here");
    with_headers(response, [(ALLOW, "POST")])
}
