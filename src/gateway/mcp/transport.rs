//! MCP over HTTP: Streamable HTTP, and the SSE transport of 2024-11-05.

use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use hyper::{
    HeaderMap, Method, StatusCode,
    header::{ACCEPT, ALLOW, CACHE_CONTROL, CONTENT_TYPE},
};
use serde_json::Value;
use tokio::sync::mpsc;

use super::{
    Client, Notes,
    message::{self, Message, rpc_error},
};
use crate::{
    dispatch::Caller,
    gateway::{
        Gateway, Request,
        http::{self, Response, plain},
    },
    host::{lock, random_id},
    rules::text::json_on_one_line,
};

const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
const JSON: &str = "application/json";

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// An event stream of what `work` sends. The work is dropped when the client hangs up.
fn events<F: Future<Output = ()> + Send + 'static>(first: String, work: impl FnOnce(Notes) -> F) -> Response {
    let (notes, mut sent) = mpsc::channel::<Bytes>(16);
    let frame = |json: Bytes| Bytes::from([b"event: message\ndata: ", &*json_on_one_line(&json), b"\n\n"].concat());
    let messages = stream::poll_fn(move |context| sent.poll_recv(context)).map(frame);
    let driver = work(notes).into_stream().filter_map(|()| std::future::ready(None));
    let body = http::streamed(stream::iter([first.into()]).chain(stream::select(messages, driver)).map(Ok));
    http::with_headers(Response::new(body), [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")])
}

impl Gateway {
    pub(in crate::gateway) async fn serve_mcp(self: Arc<Self>, caller: Caller, request: Request) -> Response {
        let group = self.dispatcher.group(&caller.group);
        if !group.is_some_and(|group| caller.scope.as_deref().is_none_or(|scope| group.scopes.contains_key(scope))) {
            self.dispatcher.store.audit(&caller.group, "refusal", request.uri().path(), "no such scope");
            return plain(StatusCode::NOT_FOUND, "this group has no such scope");
        }
        let session =
            text(request.headers(), SESSION).filter(|session| session.len() <= 128).unwrap_or_default().into();
        let client = Client { gateway: self, caller, session };
        let streams =
            text(request.headers(), ACCEPT.as_str()).is_some_and(|accept| accept.contains("text/event-stream"));
        match *request.method() {
            Method::POST => client.post(request, streams).await,
            Method::GET if streams && !client.session.is_empty() => {
                events(": open\n\n".into(), async move |notes| client.announce_changes(&notes).await)
            }
            Method::GET if streams && text(request.headers(), VERSION) < Some("2026") => {
                client.open_old_stream(request.uri().path())
            }
            Method::DELETE if !client.session.is_empty() => plain(StatusCode::OK, ""),
            _ => http::with_headers(plain(StatusCode::METHOD_NOT_ALLOWED, "post JSON-RPC here"), [(ALLOW, "POST")]),
        }
    }
}

impl Client {
    async fn post(self, request: Request, streams: bool) -> Response {
        let (head, body) = request.into_parts();
        let (body, held) = match http::read(body, &self.gateway.quota(&self.caller.group).body_bytes).await {
            Ok(read) => read,
            Err((status, why)) => return plain(status, &why),
        };
        if let Some(session) = head.uri.query().and_then(|query| query.strip_prefix("session=")) {
            let inbox = lock(&self.gateway.sessions.inboxes).get(&(self.caller.group.clone(), session.into())).cloned();
            let taken = futures::future::OptionFuture::from(inbox.as_ref().map(|inbox| inbox.send(body))).await;
            return plain(if matches!(taken, Some(Ok(()))) { StatusCode::ACCEPTED } else { StatusCode::NOT_FOUND }, "");
        }
        let (messages, batch) = match message::parse(&body) {
            Ok(parsed) => parsed,
            Err(refusal) => return http::whole(StatusCode::BAD_REQUEST, JSON, refusal),
        };
        drop(body);
        let first = &messages[0];
        if let Err(error) = check_headers(&head.headers, first) {
            return http::whole(StatusCode::BAD_REQUEST, JSON, first.response(Err(error)));
        }
        let method = first.method.as_deref().unwrap_or_default();
        if streams
            && first.id.is_some()
            && (first.params.meta.progress_token.is_some() || method == "subscriptions/listen")
        {
            return events(String::new(), async move |notes| {
                if let Some(answer) = self.answer_all(&messages, batch, Some(&notes)).await {
                    let _ = (notes.send(answer).await, held);
                }
            });
        }
        let Some(answer) = self.answer_all(&messages, batch, None).await else {
            return plain(StatusCode::ACCEPTED, "");
        };
        let unknown =
            first.is_stateless() && answer.ends_with(br#""error":{"code":-32601,"message":"method not found"}}"#);
        let mut response = http::whole(if unknown { StatusCode::NOT_FOUND } else { StatusCode::OK }, JSON, answer);
        if method == "initialize"
            && let Ok(session) = random_id().parse()
        {
            response.headers_mut().insert(SESSION, session);
        }
        response
    }

    /// The client posts to the address that the first event names, and is answered on this stream.
    fn open_old_stream(mut self, path: &str) -> Response {
        self.session = random_id();
        let (inbox, mut incoming) = mpsc::channel(1);
        let mut inboxes = lock(&self.gateway.sessions.inboxes);
        inboxes.retain(|_, inbox| !inbox.is_closed());
        inboxes.insert((self.caller.group.clone(), self.session.clone()), inbox);
        drop(inboxes);
        let endpoint = format!("event: endpoint\ndata: {path}?session={}\n\n", self.session);
        events(endpoint, async move |notes| {
            self.converse(stream::poll_fn(|context| incoming.poll_recv(context)), &notes).await
        })
    }
}

/// From 2026-07-28, headers repeat parts of the body for the sake of routers, and must agree with it.
fn check_headers(headers: &HeaderMap, message: &Message) -> Result<(), Value> {
    let version = text(headers, VERSION);
    if message.is_stateless() && message.id.is_some() {
        let subject = message.params.name.as_deref().or(message.params.uri.as_deref());
        let named = text(headers, "mcp-name").map(|name| {
            let wrapped = name.strip_prefix("=?base64?").and_then(|name| name.strip_suffix("?="));
            wrapped
                .and_then(|name| base64::Engine::decode(&base64::prelude::BASE64_STANDARD, name).ok())
                .unwrap_or_else(|| name.into())
        });
        let agree = version == message.params.meta.version.as_deref()
            && text(headers, "mcp-method") == message.method.as_deref()
            && subject.is_none_or(|subject| named.as_deref() == Some(subject.as_bytes()));
        if !agree {
            return Err(rpc_error(
                -32020,
                "the MCP-Protocol-Version, Mcp-Method and Mcp-Name headers must match the body",
            ));
        }
    }
    version.filter(|version| !message::is_known(version)).map_or(Ok(()), |version| Err(message::unsupported(version)))
}
