//! MCP over HTTP: Streamable HTTP, and the SSE transport of 2024-11-05.

use std::{borrow::Cow, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use hyper::{
    Method, StatusCode,
    header::{ACCEPT, ALLOW, CACHE_CONTROL, CONTENT_TYPE},
};
use tokio::sync::mpsc;

use super::{
    Client, Held, McpServer, Notes,
    headers::{VERSION, text},
    message::{
        Message, {self},
    },
};
use crate::{
    domain::{audit::AuditKind, ids::random_id, json::on_one_line, sync::lock},
    http::{
        body, response,
        response::{Response, plain},
        server::Request,
    },
    mcp::rpc,
    tools::Caller,
};

const SESSION: &str = "mcp-session-id";
const JSON: &str = "application/json";

/// Clients and proxies give up on a stream that is silent for minutes.
const KEEP_ALIVE: Duration = Duration::from_secs(20);

/// An event stream of what `work` sends. The work is dropped when the client hangs up.
fn events<F: Future<Output = ()> + Send + 'static>(
    first: String,
    work: impl FnOnce(Notes) -> F,
) -> Response {
    let (notes, sent) = mpsc::channel::<Bytes>(16);
    // In three parts, so that the message itself, and its share of the quota, is held until it is written.
    let frame = |json: Bytes| {
        let joined = if let Cow::Owned(joined) = on_one_line(&json) {
            Some(joined.into())
        } else {
            None
        };
        vec![
            Bytes::from_static(b"event: message\ndata: "),
            joined.unwrap_or(json),
            Bytes::from_static(b"\n\n"),
        ]
    };
    let messages = stream::unfold(sent, move |mut sent| async move {
        let next = tokio::time::timeout(KEEP_ALIVE, sent.recv()).await;
        Some((
            stream::iter(
                next.map_or(Some(vec![Bytes::from_static(b":\n\n")]), |json| {
                    json.map(frame)
                })?,
            ),
            sent,
        ))
    })
    .flatten();
    let driver = work(notes)
        .into_stream()
        .filter_map(|()| std::future::ready(None));
    let body = response::streamed(
        stream::iter([first.into()])
            .chain(stream::select(messages, driver))
            .map(Ok),
    );
    response::with_headers(
        Response::new(body),
        [
            (CONTENT_TYPE, "text/event-stream"),
            (CACHE_CONTROL, "no-cache"),
        ],
    )
}

impl McpServer {
    pub(super) async fn serve_mcp(self: Arc<Self>, caller: Caller, request: Request) -> Response {
        let group = self.config.group(&caller.group);
        if !group.is_some_and(|group| {
            caller
                .scope
                .as_deref()
                .is_none_or(|scope| group.scopes.contains_key(scope))
        }) {
            self.store.audit(
                &caller.group,
                AuditKind::Refusal,
                request.uri().path(),
                "no such scope",
            );
            return plain(StatusCode::NOT_FOUND, "this group has no such scope");
        }
        let session = text(request.headers(), SESSION)
            .filter(|session| session.len() <= 128)
            .unwrap_or_default()
            .into();
        let client = Client {
            gateway: self,
            caller,
            session,
        };
        let streams = text(request.headers(), ACCEPT.as_str())
            .is_some_and(|accept| accept.contains("text/event-stream"));
        match *request.method() {
            Method::POST => client.post(request, streams).await,
            Method::GET if streams && !client.session.is_empty() => {
                events(": open\n\n".into(), async move |notes| {
                    client.announce_changes(&notes).await
                })
            }
            Method::GET if streams && !message::is_stateless(text(request.headers(), VERSION)) => {
                client.open_old_stream(request.uri().path())
            }
            _ => response::with_headers(
                plain(StatusCode::METHOD_NOT_ALLOWED, "post JSON-RPC here"),
                [(ALLOW, "POST")],
            ),
        }
    }
}

impl Client {
    async fn post(self, request: Request, streams: bool) -> Response {
        let (head, body) = request.into_parts();
        let body::RequestBody {
            bytes: body,
            permit: held,
            ..
        } = match body::read(
            body,
            &self.gateway.quotas.of(&self.caller.group).request_bytes,
        )
        .await
        {
            Ok(read) => read,
            Err(error) => return error.to_response(),
        };
        if let Some(session) = head
            .uri
            .query()
            .and_then(|query| query.strip_prefix("session="))
        {
            let inbox = lock(&self.gateway.sessions.inboxes)
                .get(&(self.caller.group.clone(), session.into()))
                .cloned();
            let taken = futures::future::OptionFuture::from(
                inbox.as_ref().map(|inbox| inbox.send(Held(body, held))),
            )
            .await;
            return plain(
                if matches!(taken, Some(Ok(()))) {
                    StatusCode::ACCEPTED
                } else {
                    StatusCode::NOT_FOUND
                },
                "",
            );
        }
        let (messages, batch) = match message::parse(&body) {
            Ok(parsed) => parsed,
            Err(refusal) => return response::whole(StatusCode::BAD_REQUEST, JSON, refusal),
        };
        drop(body);
        let first = &messages[0];
        if let Err(error) = self.check_headers(&head.headers, first).await {
            return response::whole(StatusCode::BAD_REQUEST, JSON, first.response(Err(error)));
        }
        let has_news = |message: &Message| {
            message.is("subscriptions/listen")
                || (message.params.meta.progress_token.is_some() && message.is("tools/call"))
        };
        if streams
            && messages
                .iter()
                .any(|message| message.id.is_some() && has_news(message))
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
        let status = match first
            .is_stateless()
            .then(|| first.error_code(&answer))
            .flatten()
        {
            Some(rpc::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
            Some(rpc::UNSUPPORTED_VERSION..=rpc::HEADER_MISMATCH) => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        };
        let mut response = response::whole(status, JSON, answer);
        if first.is("initialize")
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
            self.converse(
                stream::poll_fn(|context| incoming.poll_recv(context)),
                &notes,
            )
            .await
        })
    }
}
