//! The model proxy: it adds the key, serves only inference by the group's own model, and meters it.

use std::{io, sync::Arc};

use bytes::{Bytes, BytesMut};
use hyper::{
    HeaderMap, Method, StatusCode,
    header::{CONTENT_TYPE, HeaderName},
};
use serde_json::json;

use crate::{
    config::desired::Model,
    domain::{audit::AuditKind, names::Name, redact, sync::lock},
    gateway::{Gateway, Request},
    http::{
        body,
        body::{Refusal, Response},
    },
    policy::{
        address::Network,
        inference::{
            Meter, {self},
        },
    },
    store::Store,
    wire::{Api, REFUSAL_HEADER},
};

const PASSED_UP: [&str; 5] = [
    "accept",
    "user-agent",
    "x-app",
    "anthropic-version",
    "anthropic-beta",
];
const PASSED_DOWN: [&str; 5] = [
    "content-type",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "request-id",
];

/// An error in a shape that the clients of all three protocols can read.
fn error(status: StatusCode, message: &str) -> Response {
    let body = json!({"type": "error", "error": {"type": "nonnaclaw_error", "message": message}});
    body::whole(status, "application/json", body.to_string())
}

fn only(headers: &HeaderMap, names: &[&str]) -> HeaderMap {
    headers
        .iter()
        .filter(|(name, _)| names.contains(&name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

impl Gateway {
    pub(super) async fn proxy_model(&self, group: &Name, path: &str, request: Request) -> Response {
        self.infer(group, path, request)
            .await
            .unwrap_or_else(|(status, why)| {
                self.dispatcher
                    .store
                    .audit(group, AuditKind::Refusal, "model", &why);
                let last_word = [
                    (HeaderName::from_static(REFUSAL_HEADER), "1"),
                    (HeaderName::from_static("x-should-retry"), "false"),
                ];
                body::with_headers(error(status, &why), last_word)
            })
    }

    async fn infer(&self, name: &Name, path: &str, request: Request) -> Result<Response, Refusal> {
        let refuse = |why: String| (StatusCode::FORBIDDEN, why);
        let (quota, (head, body)) = (self.quota(name), request.into_parts());
        let slot = quota.model_calls.clone().acquire_owned().await;
        let (body, _bytes) = body::read(body, &quota.body_bytes).await?;

        let desired = self.dispatcher.current.borrow().desired.clone();
        let found = desired
            .groups
            .get(name)
            .and_then(|group| Some((group.clone(), group.model.clone()?)));
        let (group, model) = found.ok_or_else(|| refuse("this group has no model".into()))?;
        let protocol =
            inference::protocol(model.shown.api, path).filter(|_| head.method == Method::POST);
        let protocol =
            protocol.ok_or_else(|| refuse("the model proxy serves only inference".into()))?;
        let body = inference::judge(
            protocol,
            &model.shown,
            group.network == Network::Public,
            &body,
        )
        .map_err(refuse)?
        .unwrap_or(body);
        let (store, zone) = (self.dispatcher.store.clone(), desired.settings.zone.clone());
        let (in_zone, budget) = (zone.clone(), group.clone());
        match store
            .run(move |db| db.budget_spent(&in_zone, &budget.name, budget.daily_tokens))
            .await
        {
            Ok(false) => {}
            Ok(true) => return Err(refuse("the group's token budget for today is spent".into())),
            Err(fault) => {
                return Ok(error(
                    StatusCode::SERVICE_UNAVAILABLE,
                    &format!("cannot read the budget: {fault}"),
                ));
            }
        }

        let upstream = self
            .signed(
                &model,
                path,
                head.uri.query() == Some("beta=true"),
                &head.headers,
            )
            .map_err(refuse)?;
        let billed = !path.ends_with("count_tokens");
        let cap = inference::output_cap(&body).unwrap_or(model.shown.max_output_tokens);
        let mut bill = Bill {
            store,
            zone,
            group: name.clone(),
            model,
            meter: Meter::default(),
            sent: body.len(),
            cap,
            due: billed,
        };
        let answer = match upstream.body(body).timeout(group.turn_timeout).send().await {
            Ok(answer) => answer,
            Err(failure) => {
                bill.due &= !failure.is_connect();
                bill.settle(End::Broken);
                let cause = anyhow::Error::from(failure.without_url());
                return Ok(error(
                    StatusCode::BAD_GATEWAY,
                    &format!("cannot reach the model's server: {}", cause.root_cause()),
                ));
            }
        };
        bill.due &= answer.status().is_success();
        let (status, headers) = (answer.status(), only(answer.headers(), &PASSED_DOWN));
        let chunks = futures::stream::try_unfold(
            Some((answer, BytesMut::new(), bill, slot)),
            |state| async move {
                let Some((mut answer, mut rest, mut bill, slot)) = state else {
                    return Ok(None);
                };
                let (lines, last) = next_lines(&mut answer, &mut rest)
                    .await
                    .inspect_err(|_| bill.settle(End::Broken))?;
                bill.meter.read(&lines);
                // A provider may quote the key in an error.
                let lines = Bytes::from(redact::bytes(&lines).into_owned());
                if last {
                    bill.settle(End::Whole);
                    return Ok(Some((lines, None)));
                }
                Ok(Some((lines, Some((answer, rest, bill, slot)))))
            },
        );
        let mut response = Response::new(body::streamed(chunks));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }

    fn signed(
        &self,
        model: &Model,
        path: &str,
        beta: bool,
        headers: &HeaderMap,
    ) -> Result<reqwest::RequestBuilder, String> {
        let mut clients = lock(&self.clients);
        if !clients.contains_key(&model.url) {
            let client = crate::http::client::builder_for(&model.url)
                .redirect(reqwest::redirect::Policy::none())
                .build();
            clients.insert(
                model.url.clone(),
                client.map_err(|error| format!("cannot set up TLS: {error}"))?,
            );
        }
        let mut url = model.url.clone();
        url.set_path(&format!(
            "{}/{path}",
            model.url.path().trim_end_matches('/')
        ));
        if beta {
            url.query_pairs_mut().append_pair("beta", "true");
        }
        let request = clients[&model.url]
            .post(url)
            .headers(only(headers, &PASSED_UP))
            .header(CONTENT_TYPE, "application/json");
        Ok(
            match model.key.as_ref().map(|key| key.expose()).transpose()? {
                Some(key) if model.shown.api == Api::Anthropic && !model.shown.oauth => {
                    request.header("x-api-key", key)
                }
                Some(key) => request.bearer_auth(key),
                None => request,
            },
        )
    }
}

/// Whole lines, so that no count or secret lies across two chunks, and whether they are the last.
async fn next_lines(
    answer: &mut reqwest::Response,
    rest: &mut BytesMut,
) -> io::Result<(BytesMut, bool)> {
    while let Some(chunk) = answer
        .chunk()
        .await
        .map_err(|error| io::Error::other(error.without_url()))?
    {
        rest.extend_from_slice(&chunk);
        match memchr::memrchr(b'\n', &chunk) {
            Some(end) => return Ok((rest.split_to(rest.len() - chunk.len() + end + 1), false)),
            None if rest.len() > body::MAX_BODY => {
                return Err(io::Error::other("the model's answer is too large"));
            }
            None => {}
        }
    }
    Ok((rest.split(), true))
}

/// One call's cost. It is recorded however the call ends.
struct Bill {
    store: Store,
    zone: jiff::tz::TimeZone,
    group: Name,
    model: Arc<Model>,
    meter: Meter,
    sent: usize,
    /// The most output that was asked for.
    cap: u32,
    due: bool,
}

#[derive(PartialEq)]
enum End {
    Whole,
    Broken,
    /// The caller hung up. The provider may work on, so that costs all that it could have.
    Abandoned,
}

impl Bill {
    /// The write is queued at once, ahead of the group's next budget check.
    fn settle(&mut self, end: End) {
        if std::mem::take(&mut self.due) {
            let (input, output) = self.meter.total(self.sent, end == End::Whole);
            let (zone, group) = (self.zone.clone(), self.group.clone());
            let output = if end == End::Abandoned && !self.meter.finished {
                output.max(self.cap)
            } else {
                output
            };
            self.store.audit(
                &group,
                AuditKind::Tokens,
                &self.model.shown.name,
                &format!("{input} in, {output} out"),
            );
            drop(
                self.store
                    .run(move |db| db.add_usage(&zone, &group, input, output)),
            );
        }
    }
}

impl Drop for Bill {
    fn drop(&mut self) {
        self.settle(End::Abandoned);
    }
}
