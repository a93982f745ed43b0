//! The model proxy. It serves only inference by the models that the config gives the group, adds
//! the key, and meters the call.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use hyper::{
    Method, StatusCode,
    header::{CONTENT_TYPE, HeaderName},
    http::request::Parts,
};
use serde_json::Map;
use url::Url;

use super::{
    answer::{ModelCall, error_response, select_headers},
    bill::{Bill, Payer},
    provider,
};
use crate::{
    config::{
        desired::{Desired, Group, Model},
        live::LiveConfig,
        secret::Secret,
    },
    domain::{audit::AuditKind, failure::SpentBudget, names::Name, sync::lock},
    http::{
        body,
        quota::Quotas,
        response::{HttpError, Response, with_headers},
        server::Request,
    },
    policy::{
        address::Network,
        meter::Meter,
        model_request::{self, Rules},
    },
    store::Store,
    turn::{active::ActiveTurns, availability::Availability, budget},
    wire::{REFUSAL_HEADER, cause::Cause, fault::Fault},
};

/// The only headers that pass from the sandbox to the provider.
const REQUEST_HEADERS: [&str; 5] = [
    "accept",
    "user-agent",
    "x-app",
    "anthropic-version",
    "anthropic-beta",
];

pub struct ModelProxy {
    config: LiveConfig,
    store: Store,
    turns: Arc<ActiveTurns>,
    availability: Arc<Availability>,
    quotas: Arc<Quotas>,
    /// By the model's address.
    clients: Mutex<HashMap<Url, reqwest::Client>>,
}

impl ModelProxy {
    pub fn new(
        config: LiveConfig,
        store: Store,
        turns: Arc<ActiveTurns>,
        availability: Arc<Availability>,
        quotas: Arc<Quotas>,
    ) -> Self {
        Self {
            config,
            store,
            turns,
            availability,
            quotas,
            clients: Mutex::default(),
        }
    }

    /// `path` is relative to the address of the model `id`, which is by default the group's own.
    pub async fn serve(
        &self,
        group: &Name,
        id: Option<&str>,
        path: &str,
        request: Request,
    ) -> Response {
        self.forward(group, id, path, request)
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
        id: Option<&str>,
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
        let model = match id {
            None => group.model.as_ref().ok_or_else(no_model)?,
            Some(id) => self
                .allowed_model(&desired, group, id)
                .ok_or_else(|| forbidden("that is not one of this group's models"))?,
        };
        let only_counts = path.ends_with("count_tokens");
        let no_extra = Map::new();
        let protocol = model_request::protocol(model.for_sandbox.api, path)
            .filter(|_| head.method == Method::POST);
        let rules = Rules {
            protocol: protocol.ok_or_else(|| forbidden("the model proxy serves only inference"))?,
            model: &model.for_sandbox,
            public_web: group.network == Network::Public,
            extra: if only_counts { &no_extra } else { &model.extra },
        };
        let admitted = rules.admit(&body.bytes, &body.counts).map_err(forbidden)?;
        match self.spent_budget(&desired, group).await {
            Ok(None) => {}
            Ok(Some(budget)) => return Err(forbidden(budget)),
            Err(error) => {
                return Ok(error_response(
                    StatusCode::SERVICE_UNAVAILABLE,
                    &format!("cannot read the budget: {error}"),
                ));
            }
        }

        if let Some(Err(reason)) = model.key.as_ref().map(Secret::expose) {
            self.availability
                .note_fault(model, &Fault::new(Cause::BadKey, &reason));
            return Ok(error_response(StatusCode::UNAUTHORIZED, &reason));
        }
        let upstream = self
            .signed_request(model, path, &head)?
            .timeout(group.turn_timeout);
        let bytes = admitted.replacement.unwrap_or(body.bytes);
        let mut meter = Meter::new(
            admitted.text_bytes,
            admitted
                .max_output_tokens
                .unwrap_or(model.for_sandbox.context_tokens),
        );
        if !admitted.streams {
            meter = meter.unstreamed();
        }
        let mut bill = Bill::new(self.payer(&desired, name, model), meter);
        if only_counts {
            bill.waive();
        }
        let call = ModelCall {
            model: model.clone(),
            availability: self.availability.clone(),
            bill,
            // An answer that is not streamed is silent until it is whole.
            max_silence: if admitted.streams {
                model.silence_timeout
            } else {
                group.turn_timeout
            },
            _slot: slot,
        };
        Ok(call.send(upstream.body(bytes)).await)
    }

    /// A schedule's own model, and its fallbacks, may be asked only while that schedule runs.
    fn allowed_model<'a>(
        &self,
        desired: &'a Desired,
        group: &'a Group,
        id: &str,
    ) -> Option<&'a Arc<Model>> {
        let turn = self.turns.of_group(&group.name);
        let task = turn.as_ref().and_then(|turn| turn.task.as_deref());
        let first = desired.model_for(group, task)?;
        first
            .with_fallbacks()
            .find(|model| model.for_sandbox.id == id)
    }

    async fn spent_budget(
        &self,
        desired: &Desired,
        group: &Arc<Group>,
    ) -> anyhow::Result<Option<SpentBudget>> {
        let zone = desired.settings.zone.clone();
        let group = group.clone();
        self.store
            .run_unsynced(move |db| budget::spent_today(db, &zone, &group))
            .await
    }

    fn payer(&self, desired: &Desired, group: &Name, model: &Arc<Model>) -> Payer {
        Payer {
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
            .headers(select_headers(&head.headers, &REQUEST_HEADERS))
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

fn forbidden(message: impl ToString) -> HttpError {
    HttpError::new(StatusCode::FORBIDDEN, message)
}
