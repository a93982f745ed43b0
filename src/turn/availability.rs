//! Which models are unavailable, as the model proxy has seen it, and when each is asked again.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::{
    config::{desired::Model, secret::Secret},
    domain::{clock::Clock, sync::lock, time::TimeExt},
    wire::{cause::Cause, fault::Fault},
};

const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// A fault this long after the last one starts a new outage, whatever has come between.
const RELAPSE_WINDOW: Duration = Duration::from_mins(5);

/// A server's `Retry-After` is honoured up to this.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(24);

pub struct Availability {
    clock: Clock,
    /// By the model's id.
    entries: Mutex<HashMap<String, Entry>>,
    /// Signals when an outage ends.
    recovered: watch::Sender<()>,
}

struct Entry {
    /// The model as it was configured then.
    model: Arc<Model>,
    state: ModelState,
    /// The outage that an answer has ended, until a whole turn has gone well. A model that takes a
    /// turn's first request and refuses its second is not back.
    ended_outage: Option<Outage>,
}

#[derive(Debug, Clone)]
pub enum ModelState {
    /// It has not been asked since the daemon started, or since its key, address or name changed.
    Unknown,
    AnsweredAt(Timestamp),
    Unavailable(Outage),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outage {
    pub cause: Cause,
    pub error: String,
    pub since: Timestamp,
    pub last_failure: Timestamp,
    /// Until then its fallbacks are asked first, and without one, messages wait.
    pub retry_at: Timestamp,
    /// The server itself asked for that pause.
    pub is_retry_after: bool,
    /// Until then, one turn is finding out whether it is back, and the others wait.
    #[serde(skip)]
    trial_until: Timestamp,
}

impl Outage {
    fn new(fault: &Fault, now: Timestamp) -> Self {
        Self {
            cause: fault.cause,
            error: fault.to_string(),
            since: now,
            last_failure: now,
            retry_at: now,
            is_retry_after: !fault.retry_after.is_zero(),
            trial_until: now,
        }
    }

    /// A pause is as long as the outage has been, so it doubles with each try.
    fn pause(&self, now: Timestamp) -> Duration {
        now.elapsed_since(self.since).clamp(MIN_PAUSE, MAX_PAUSE)
    }

    /// A pause ends if the clock is set back to before it began.
    fn is_paused(&self, now: Timestamp) -> bool {
        (self.last_failure..self.retry_at).contains(&now)
    }

    fn next_trial(&self, now: Timestamp) -> Timestamp {
        if now < self.last_failure {
            return now;
        }
        self.retry_at.max(self.trial_until)
    }
}

impl Availability {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            entries: Mutex::default(),
            recovered: watch::Sender::default(),
        }
    }

    pub fn watch_recoveries(&self) -> watch::Receiver<()> {
        self.recovered.subscribe()
    }

    pub fn state(&self, model: &Model) -> ModelState {
        let entries = lock(&self.entries);
        let entry = entries.get(&model.for_sandbox.id).filter(|entry| {
            let known = &entry.model;
            known.url == model.url
                && known.key == model.key
                && known.for_sandbox == model.for_sandbox
        });
        match (entry, model.key.as_ref().map(Secret::expose)) {
            (Some(entry), _) => entry.state.clone(),
            (None, Some(Err(reason))) => {
                let fault = Fault::new(Cause::BadKey, reason);
                ModelState::Unavailable(Outage::new(&fault, self.clock.now()))
            }
            (None, _) => ModelState::Unknown,
        }
    }

    pub fn outage(&self, model: &Model) -> Option<Outage> {
        match self.state(model) {
            ModelState::Unavailable(outage) => Some(outage),
            ModelState::Unknown | ModelState::AnsweredAt(_) => None,
        }
    }

    /// Whether `model` and all of its fallbacks failed when they were last asked.
    pub fn are_all_unavailable(&self, model: &Arc<Model>) -> bool {
        model
            .with_fallbacks()
            .all(|model| self.outage(model).is_some())
    }

    /// `model` and its fallbacks, with those that have just failed at the end, and without those
    /// whose server has asked for a pause.
    pub fn in_order<'a>(&self, model: &'a Arc<Model>) -> Vec<&'a Arc<Model>> {
        let now = self.clock.now();
        let pause = |model: &Model| self.outage(model).filter(|outage| outage.is_paused(now));
        let mut models: Vec<_> = model.with_fallbacks().collect();
        models.retain(|model| !pause(model).is_some_and(|outage| outage.is_retry_after));
        models.sort_by_key(|model| pause(model).is_some());
        models
    }

    /// The outage that ends first, if a turn has to wait for `model` and all of its fallbacks. Its
    /// `retry_at` is when to ask again.
    pub fn obstacle(&self, model: &Arc<Model>) -> Option<Outage> {
        let now = self.clock.now();
        let outages: Option<Vec<_>> = model
            .with_fallbacks()
            .map(|model| self.outage(model))
            .collect();
        let first = outages?
            .into_iter()
            .min_by_key(|outage| outage.next_trial(now))?;
        let retry_at = first.next_trial(now);
        (retry_at > now).then_some(Outage { retry_at, ..first })
    }

    /// A turn is about to ask these models. If they are unavailable, the other turns wait for it.
    pub fn note_trial(&self, model: &Arc<Model>) {
        let now = self.clock.now();
        for model in model.with_fallbacks() {
            if let Some(mut outage) = self.outage(model) {
                outage.trial_until = now.plus(outage.pause(now));
                self.set(model, ModelState::Unavailable(outage));
            }
        }
    }

    /// Lets every model be asked at once.
    pub fn end_pauses(&self) {
        for entry in lock(&self.entries).values_mut() {
            if let ModelState::Unavailable(outage) = &mut entry.state {
                outage.retry_at = outage.last_failure;
                outage.trial_until = outage.last_failure;
            }
        }
        self.recovered.send_replace(());
    }

    pub fn note_answer(&self, model: &Arc<Model>) {
        let outage = self.outage(model);
        let was_unavailable = outage.is_some();
        let entry = Entry {
            model: model.clone(),
            state: ModelState::AnsweredAt(self.clock.now()),
            ended_outage: outage.or_else(|| self.ended_outage(model)),
        };
        lock(&self.entries).insert(model.for_sandbox.id.clone(), entry);
        if was_unavailable {
            self.recovered.send_replace(());
        }
    }

    /// A turn has ended that did not lack a model. So each model that has answered was back, and a
    /// fault since then starts a new outage.
    pub fn note_whole_turn(&self, model: &Arc<Model>) {
        let mut entries = lock(&self.entries);
        for model in model.with_fallbacks() {
            if let Some(entry) = entries.get_mut(&model.for_sandbox.id)
                && entry.ended_outage.take().is_some()
                && let ModelState::Unavailable(outage) = &mut entry.state
            {
                outage.since = outage.last_failure;
                if !outage.is_retry_after {
                    outage.retry_at = outage.last_failure.plus(MIN_PAUSE);
                }
            }
        }
    }

    /// The model's last outage, while it is not sure that this is over.
    pub fn ended_outage(&self, model: &Model) -> Option<Outage> {
        let entries = lock(&self.entries);
        let outage = entries.get(&model.for_sandbox.id)?.ended_outage.as_ref()?;
        let is_recent = self.clock.now().elapsed_since(outage.last_failure) < RELAPSE_WINDOW;
        is_recent.then(|| outage.clone())
    }

    pub fn note_fault(&self, model: &Arc<Model>, fault: &Fault) {
        if !fault.cause.is_outage() {
            return;
        }
        let now = self.clock.now();
        let mut outage = Outage::new(fault, now);
        outage.since = self
            .outage(model)
            .or_else(|| self.ended_outage(model))
            .map_or(now, |earlier| earlier.since.min(now));
        let pause = match fault.cause {
            _ if outage.is_retry_after => fault.retry_after.clamp(MIN_PAUSE, MAX_RETRY_AFTER),
            // Each try at a silent server keeps someone waiting for minutes.
            Cause::Silent => outage.pause(now).max(model.silence_timeout).min(MAX_PAUSE),
            _ => outage.pause(now),
        };
        outage.retry_at = now.plus(pause);
        self.set(model, ModelState::Unavailable(outage));
    }

    fn set(&self, model: &Arc<Model>, state: ModelState) {
        let entry = Entry {
            model: model.clone(),
            state,
            ended_outage: self.ended_outage(model),
        };
        lock(&self.entries).insert(model.for_sandbox.id.clone(), entry);
    }
}
