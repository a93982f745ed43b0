//! Reads the events in a request to a hook.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use hyper::{HeaderMap, header};
use jiff::tz::TimeZone;
use serde_json::value::RawValue;

use crate::{
    channel::{Jq, JqFilter, Vars},
    config::desired::Hook,
    wire::json::repair,
};

const MAX_EVENTS: usize = 20;

const NOT_JSON: &str = "the body is not JSON; have the sender use `application/json`";

/// A sender that tries a request again gives it the same value in one of these.
const ID_HEADERS: [&str; 3] = ["idempotency-key", "webhook-id", "x-github-delivery"];

pub struct Event {
    /// Without one, a repeat cannot be told from a new event.
    pub id: Option<String>,
    pub text: String,
}

pub async fn read(
    jq: &Jq,
    hook: &Hook,
    headers: &HeaderMap,
    body: &[u8],
    zone: &TimeZone,
) -> Result<Vec<Event>> {
    ensure!(
        headers
            .get(header::CONTENT_ENCODING)
            .is_none_or(|encoding| encoding == "identity"),
        "a compressed body is not taken"
    );
    let text = encoding_rs::UTF_8.decode(body).0.into_owned();
    let mut events = match &hook.map {
        None => vec![Event { id: None, text }],
        Some(code) => {
            let vars = Vars {
                values: vec![("$headers".into(), headers_as_json(headers)?)],
                zone,
            };
            let filter = JqFilter { key: "map", code };
            let is_json = serde_json::from_str::<&RawValue>(&text).is_ok();
            let outputs = jq.outputs_for(filter, &vars, text).await;
            let outputs = if is_json {
                outputs?
            } else {
                outputs.context(NOT_JSON)?
            };
            let outputs = outputs.iter().filter(|json| *json != "null");
            outputs.map(|json| parse(json)).collect::<Result<_>>()?
        }
    };
    ensure!(
        events.len() <= MAX_EVENTS,
        "`map` may yield at most {MAX_EVENTS} events for one request; join them in one"
    );
    let request_id = ID_HEADERS.iter().find_map(|name| {
        headers
            .get(*name)?
            .to_str()
            .ok()
            .filter(|id| !id.is_empty())
    });
    for (index, event) in events.iter_mut().enumerate() {
        let by_request = request_id.map(|id| format!("{id} {index}"));
        event.id = event.id.take().or(by_request);
    }
    Ok(events)
}

fn headers_as_json(headers: &HeaderMap) -> Result<String> {
    let plain = headers
        .iter()
        .filter(|(name, _)| ![header::AUTHORIZATION, header::COOKIE].contains(name))
        .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    Ok(serde_json::to_string(&BTreeMap::from_iter(plain))?)
}

fn parse(json: &str) -> Result<Event> {
    let json = repair(json.as_bytes());
    if let Ok(text) = serde_json::from_str(&json) {
        return Ok(Event { id: None, text });
    }
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(&json).unwrap_or_default();
    // A long number keeps its digits, and a list or an object is given as JSON.
    let field = |name: &str| {
        let json = fields.get(name)?.get();
        serde_json::from_str(json).unwrap_or_else(|_| Some(json.to_owned()))
    };
    let Some(text) = field("text") else {
        bail!("`map` must yield a string, or an object whose `text` is not null");
    };
    let id = field("id").filter(|id| !id.is_empty());
    Ok(Event { id, text })
}
