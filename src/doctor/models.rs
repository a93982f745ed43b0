//! Asks each model's provider whether the key and the model are good.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use hyper::HeaderMap;
use tokio::time::timeout;

use super::{
    check::Check,
    diagnosis::{self, Diagnosis},
    probe::{self, Reply},
};
use crate::{
    config::{
        catalogue,
        desired::{Desired, Model},
    },
    domain::{
        redact,
        text::{clip, one_line},
    },
    wire::{Api, fault::Fault},
};

/// This is longer than the timeout for connecting. So a server that cannot be reached is reported as
/// that, and not as slow.
pub const DEADLINE: Duration = Duration::from_secs(25);

const MAX_QUOTED_BYTES: usize = 300;

/// Checks each model in use once. The result is by the model's name under `[models]`.
pub async fn check(desired: &Desired, deadline: Duration) -> BTreeMap<&str, Check> {
    desired.redact_secrets();
    let models: BTreeMap<&str, &Model> = desired
        .models()
        .map(|model| (model.for_sandbox.id.as_str(), model.as_ref()))
        .collect();
    let checks = join_all(models.values().map(|model| check_model(model, deadline))).await;
    models.into_keys().zip(checks).collect()
}

async fn check_model(model: &Model, deadline: Duration) -> Check {
    let name = format!("model {}", model.for_sandbox.id);
    if let Some(key) = &model.key {
        match key.expose() {
            Err(reason) => return Check::failed(&name, reason, "put the model's key there"),
            Ok(text) if text.contains(char::is_control) => {
                let detail = format!(
                    "the key in {} has a line break or a control character",
                    key.source
                );
                return Check::failed(&name, detail, "remove it");
            }
            Ok(_) => {}
        }
    }
    let server = model.url.origin().ascii_serialization();
    let deadline = deadline.min(model.silence_timeout);
    match timeout(deadline, probe::ask(model)).await {
        Ok(Ok(reply)) => describe_reply(&name, &server, model, &reply),
        Ok(Err(error)) => Check::failed(
            &name,
            format!("{server} cannot be reached: {}", error.root_cause()),
            "start the server, check the network, or correct the model's `url`",
        ),
        Err(_) => Check::warning(
            &name,
            format!(
                "{server} did not answer within {}",
                humantime::format_duration(deadline)
            ),
            "try again later; if that does not help, check the network and the model's `url`",
        ),
    }
}

fn describe_reply(name: &str, server: &str, model: &Model, reply: &Reply) -> Check {
    let model_name = one_line(&model.for_sandbox.name);
    let is_oauth = model.for_sandbox.oauth;
    let diagnosis = if is_oauth {
        diagnosis::of_oauth_lookup(reply)
    } else {
        diagnosis::of_request(reply)
    };
    let quoting = |what: &str| format!("{server} {what} ({})", quote(model, reply));
    match diagnosis {
        Diagnosis::Good if is_oauth || model.for_sandbox.api == Api::Ollama => {
            Check::ok(name, format!("{server} has {model_name}"))
        }
        Diagnosis::Good => Check::ok(name, format!("{model_name} answers at {server}")),
        // This reply is not quoted, since some servers repeat a part of the key in it.
        Diagnosis::BadKey => match &model.key {
            Some(key) => Check::failed(
                name,
                format!("{server} refuses the key in {}", key.source),
                "put a valid key there",
            ),
            None => Check::failed(
                name,
                format!("{server} needs a key"),
                "give the model `key = { env = \"NAME\" }`",
            ),
        },
        Diagnosis::NoCredit => Check::failed(
            name,
            quoting("says that the account has no credit left"),
            "add credit, or raise the spending limit at the provider",
        ),
        Diagnosis::UnknownModel => Check::failed(
            name,
            quoting(&format!("has no model {model_name}")),
            &fix_for_unknown_model(model),
        ),
        Diagnosis::Busy => Check::warning(name, quoting("is busy or failing"), "try again later"),
        Diagnosis::WrongAddress => Check::failed(
            name,
            quoting(&format!(
                "does not answer as the \"{}\" API",
                model.for_sandbox.api
            )),
            "correct the model's `api` or `url`; only an \"openai\" address ends in /v1",
        ),
        Diagnosis::Refused => Check::failed(
            name,
            quoting("refuses the request"),
            "check the model's `effort` and `extra`, and what its key may use",
        ),
        Diagnosis::Inconclusive => Check::warning(
            name,
            quoting("cannot be checked with a small request"),
            "try the model with `nonnaclaw chat`",
        ),
    }
}

fn fix_for_unknown_model(model: &Model) -> String {
    let api = model.for_sandbox.api;
    let name = &model.for_sandbox.name;
    match catalogue::find(api, name).and_then(|known| known.retirement) {
        Some(retirement) => format!("name its successor, \"{}\"", retirement.successor),
        None if api == Api::Ollama => format!("run `ollama pull {}`", one_line(name)),
        None => "correct `model`, or get access to it from the provider".into(),
    }
}

/// The status and the server's own words, on one line and without the key.
fn quote(model: &Model, reply: &Reply) -> String {
    let body = redact::text(&reply.body);
    let fault = Fault::from_response(reply.status.as_u16(), &HeaderMap::new(), &body);
    let mut message = fault.servers_words().to_owned();
    // A key that is short or an ordinary word is not redacted elsewhere.
    if let Some(key) = model.key.as_ref().and_then(|key| key.expose().ok()) {
        message = message.replace(key, "[redacted]");
    }
    let message = one_line(&clip(&message, MAX_QUOTED_BYTES));
    format!("{}: {message}", reply.status.as_u16())
}
