//! The model proxy. It serves only inference by the group's own model, adds the key, and meters the
//! call.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex},
};

use bytes::{Bytes, BytesMut};
use hyper::{
    HeaderMap, Method, StatusCode,
    header::{CONTENT_TYPE, HeaderName},
    http::request::Parts,
};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;
use url::Url;

use super::{
    bill::{Account, Bill},
    provider,
};
use crate::{
    config::{
        desired::{Desired, Group, Model},
        live::LiveConfig,
    },
    domain::{audit::AuditKind, names::Name, redact, sync::lock},
    http::{
        body::{self, MAX_BODY},
        quota::Quotas,
        response::{HttpError, Response, streamed, whole, with_headers},
        server::Request,
    },
    policy::{
        address::Network,
        meter::{Meter, ResponseEnd},
        model_request::{self, Rules},
    },
    store::Store,
    turn::{active::ActiveTurns, budget},
    wire::REFUSAL_HEADER,
};

/// The only headers that pass from the sandbox to the provider, and back.
const REQUEST_HEADERS: [&str; 5] = [
    "accept",
    "user-agent",
    "x-app",
    "anthropic-version",
    "anthropic-beta",
];
const RESPONSE_HEADERS: [&str; 5] = [
    "content-type",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "request-id",
];

pub struct ModelProxy {
    config: LiveConfig,
    store: Store,
    turns: Arc<ActiveTurns>,
    quotas: Arc<Quotas>,
    /// By the model's address.
    clients: Mutex<HashMap<Url, reqwest::Client>>,
}

impl ModelProxy {
    pub fn new(
        config: LiveConfig,
        store: Store,
        turns: Arc<ActiveTurns>,
        quotas: Arc<Quotas>,
    ) -> Self {
        Self {
            config,
            store,
            turns,
            quotas,
            clients: Mutex::default(),
        }
    }

    /// `path` is relative to the model's address.
    pub async fn serve(&self, group: &Name, path: &str, request: Request) -> Response {
        self.forward(group, path, request)
            .await
            .unwrap_or_else(|refusal| {
                self.store
                    .audit(group, AuditKind::Refusal, "model", &refusal.message);
                let do_not_retry = [
                    (HeaderName::from_static(REFUSAL_HEADER), "1"),
                    (HeaderName::from_static("x-should-retry"), "false"),
                ];
                with_headers(
                    error_response(refusal.status, &refusal.message),
                    do_not_retry,
                )
            })
    }

    /// An error is a refusal that no retry can change.
    async fn forward(
        &self,
        name: &Name,
        path: &str,
        request: Request,
    ) -> Result<Response, HttpError> {
        let quota = self.quotas.of(name);
        let slot = quota
            .model_calls
            .clone()
            .acquire_owned()
            .await
            .map_err(forbidden)?;
        let (head, incoming) = request.into_parts();
        let body = body::read(incoming, &quota.request_bytes).await?;

        let desired = self.config.get();
        let no_model = || forbidden("this group has no model");
        let group = desired.groups.get(name).ok_or_else(no_model)?;
        let model = group.model.as_ref().ok_or_else(no_model)?;
        let protocol = model_request::protocol(model.for_sandbox.api, path)
            .filter(|_| head.method == Method::POST);
        let rules = Rules {
            protocol: protocol.ok_or_else(|| forbidden("the model proxy serves only inference"))?,
            model: &model.for_sandbox,
            public_web: group.network == Network::Public,
        };
        let admitted = rules.admit(&body.bytes, &body.counts).map_err(forbidden)?;
        match self.is_over_budget(&desired, group).await {
            Ok(false) => {}
            Ok(true) => return Err(forbidden("the group's token budget for today is spent")),
            Err(error) => {
                return Ok(error_response(
                    StatusCode::SERVICE_UNAVAILABLE,
                    &format!("cannot read the budget: {error}"),
                ));
            }
        }

        let upstream = self
            .signed_request(model, path, &head)?
            .timeout(group.turn_timeout);
        let bytes = admitted.replacement.unwrap_or(body.bytes);
        let meter = Meter::new(
            bytes.len(),
            admitted
                .max_output_tokens
                .unwrap_or(model.for_sandbox.reserved_output_tokens()),
        );
        let mut bill = Bill::new(self.account(&desired, name, model), meter);
        if path.ends_with("count_tokens") {
            bill.waive();
        }
        Ok(send(upstream.body(bytes), bill, slot).await)
    }

    async fn is_over_budget(&self, desired: &Desired, group: &Arc<Group>) -> anyhow::Result<bool> {
        let zone = desired.settings.zone.clone();
        let group = group.clone();
        self.store
            .run(move |db| budget::is_spent(db, &zone, &group))
            .await
    }

    fn account(&self, desired: &Desired, group: &Name, model: &Arc<Model>) -> Account {
        Account {
            store: self.store.clone(),
            zone: desired.settings.zone.clone(),
            group: group.clone(),
            model: model.clone(),
            recorder: self.turns.of_group(group).map(|turn| turn.recorder.clone()),
        }
    }

    /// The request to the provider, with the key and without a body.
    fn signed_request(
        &self,
        model: &Model,
        path: &str,
        head: &Parts,
    ) -> Result<reqwest::RequestBuilder, HttpError> {
        let client = self.client_for(model)?;
        let mut request = provider::signed_request(&client, model, Method::POST, path)
            .map_err(forbidden)?
            .headers(only(&head.headers, &REQUEST_HEADERS))
            .header(CONTENT_TYPE, "application/json");
        if head.uri.query() == Some("beta=true") {
            request = request.query(&[("beta", "true")]);
        }
        Ok(request)
    }

    fn client_for(&self, model: &Model) -> Result<reqwest::Client, HttpError> {
        let mut clients = lock(&self.clients);
        if let Some(client) = clients.get(&model.url) {
            return Ok(client.clone());
        }
        let client = provider::client_for(model).map_err(forbidden)?;
        clients.insert(model.url.clone(), client.clone());
        Ok(client)
    }
}

/// Sends a request to the provider, and streams its answer back through the meter.
async fn send(
    request: reqwest::RequestBuilder,
    mut bill: Bill,
    slot: OwnedSemaphorePermit,
) -> Response {
    let upstream = match request.send().await {
        Ok(upstream) => upstream,
        Err(error) => {
            if error.is_connect() {
                bill.waive();
            }
            bill.settle(ResponseEnd::Broken);
            let error = anyhow::Error::from(error.without_url());
            return error_response(
                StatusCode::BAD_GATEWAY,
                &format!("cannot reach the model's server: {}", error.root_cause()),
            );
        }
    };
    let status = upstream.status();
    if !status.is_success() {
        bill.waive();
    }
    let headers = only(upstream.headers(), &RESPONSE_HEADERS);
    let answer = Answer {
        upstream,
        unread: BytesMut::new(),
        bill,
        _slot: slot,
    };
    let chunks = futures::stream::try_unfold(Some(answer), async |answer| match answer {
        Some(answer) => answer.next_lines().await.map(Some),
        None => Ok(None),
    });
    let mut response = Response::new(streamed(chunks));
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    response
}

/// The provider's answer, on its way to the sandbox.
struct Answer {
    upstream: reqwest::Response,
    /// The start of a line whose end has not come yet.
    unread: BytesMut,
    bill: Bill,
    _slot: OwnedSemaphorePermit,
}

impl Answer {
    /// Returns the next lines, and the rest of the answer if there is more. Only whole lines are
    /// passed on, so that no count and no secret lies across two chunks.
    async fn next_lines(mut self) -> io::Result<(Bytes, Option<Self>)> {
        let read = self.read_lines().await;
        let lines = read.inspect_err(|_| self.bill.settle(ResponseEnd::Broken))?;
        let is_last = lines.is_none();
        let lines = lines.unwrap_or_else(|| self.unread.split());
        self.bill.meter.read(&lines);
        // A provider may quote the key in an error.
        let redacted = Bytes::from(redact::bytes(&lines).into_owned());
        if is_last {
            self.bill.settle(ResponseEnd::Complete);
            return Ok((redacted, None));
        }
        Ok((redacted, Some(self)))
    }

    /// `None` at the end of the answer.
    async fn read_lines(&mut self) -> io::Result<Option<BytesMut>> {
        while let Some(chunk) = self
            .upstream
            .chunk()
            .await
            .map_err(|error| io::Error::other(error.without_url()))?
        {
            let chunk_start = self.unread.len();
            self.unread.extend_from_slice(&chunk);
            if let Some(newline) = memchr::memrchr(b'\n', &chunk) {
                return Ok(Some(self.unread.split_to(chunk_start + newline + 1)));
            }
            if self.unread.len() > MAX_BODY {
                return Err(io::Error::other("the model's answer is too large"));
            }
        }
        Ok(None)
    }
}

fn forbidden(message: impl ToString) -> HttpError {
    HttpError::new(StatusCode::FORBIDDEN, message)
}

/// An error in a shape that the clients of all three protocols can read.
fn error_response(status: StatusCode, message: &str) -> Response {
    let body = json!({"type": "error", "error": {"type": "nonnaclaw_error", "message": message}});
    whole(status, "application/json", body.to_string())
}

fn only(headers: &HeaderMap, names: &[&str]) -> HeaderMap {
    let kept = headers
        .iter()
        .filter(|(name, _)| names.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
