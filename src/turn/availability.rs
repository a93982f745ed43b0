//! Which models have just failed, as the model proxy has seen it. A turn asks those last.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    config::desired::Model,
    domain::{clock::Clock, sync::lock, time::TimeExt},
    wire::{cause::Cause, fault::Fault},
};

const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// A server's `Retry-After` is honoured up to this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

pub struct Availability {
    clock: Clock,
    /// By the model's id.
    outages: Mutex<HashMap<String, Entry>>,
}

struct Entry {
    /// The model as it was configured when it failed.
    model: Arc<Model>,
    outage: Outage,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outage {
    pub since: Timestamp,
    /// Until then, its fallbacks are asked first.
    pub retry_at: Timestamp,
    pub error: String,
}

impl Availability {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            outages: Mutex::default(),
        }
    }

    /// An outage ends when the model answers, or when its key, address or name changes.
    pub fn outage(&self, model: &Model) -> Option<Outage> {
        let outages = lock(&self.outages);
        let Entry {
            model: failed,
            outage,
        } = outages.get(&model.for_sandbox.id)?;
        let is_same = failed.url == model.url
            && failed.key == model.key
            && failed.for_sandbox == model.for_sandbox;
        is_same.then(|| outage.clone())
    }

    /// `model` and its fallbacks, with those that have just failed at the end.
    pub fn in_order<'a>(&self, model: &'a Arc<Model>) -> Vec<&'a Arc<Model>> {
        let now = self.clock.now();
        let mut models: Vec<_> = model.with_fallbacks().collect();
        models.sort_by_key(|model| {
            self.outage(model)
                .is_some_and(|outage| outage.retry_at > now)
        });
        models
    }

    pub fn note_answer(&self, model: &Model) {
        lock(&self.outages).remove(&model.for_sandbox.id);
    }

    /// The pause is as long as the outage has been, so it doubles with each try.
    pub fn note_fault(&self, model: &Arc<Model>, fault: &Fault) {
        if !fault.cause.is_outage() {
            return;
        }
        let now = self.clock.now();
        let since = self.outage(model).map_or(now, |outage| outage.since);
        let shortest = if fault.cause == Cause::Silent {
            MAX_PAUSE.min(model.silence_timeout)
        } else {
            MIN_PAUSE
        };
        let pause = now.elapsed_since(since).max(shortest).min(MAX_PAUSE);
        let outage = Outage {
            since,
            retry_at: now.plus(pause.max(fault.retry_after.min(MAX_RETRY_AFTER))),
            error: fault.to_string(),
        };
        let model = model.clone();
        lock(&self.outages).insert(model.for_sandbox.id.clone(), Entry { model, outage });
    }
}
