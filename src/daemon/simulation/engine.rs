//! Runs a turn as a sandbox would: it asks the model, makes one effect for each request through the
//! real journal, asks the model again, and replies with the requests' labels.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::value::to_raw_value;
use tokio::time::sleep;

use super::{
    history::MessageKind,
    layout::ROUTINE,
    world::{Effect, Outside, PROVIDER_TEXT, REPLY_PREFIX, RetryAfter},
};
use crate::{
    config::desired::Model,
    domain::{failure::Failure, time::TimeExt},
    store::{Store, inbox::InboxRow},
    tools::CallLog,
    turn::{Assignment, Ending, active::Turn, availability::Availability},
    wire::{cause::Cause, fault::Fault},
};

const MODEL_LATENCY: Duration = Duration::from_millis(300);

/// How long a call takes to reach its server, and its result to come back.
const TOOL_LATENCY: Duration = Duration::from_millis(100);

pub struct Engine {
    pub outside: Outside,
    pub store: Store,
    pub availability: Arc<Availability>,
}

pub fn routine_label(due: Timestamp) -> String {
    format!("{ROUTINE}@{due}")
}

fn label_of(row: &InboxRow) -> String {
    match row.message.task.as_deref() {
        Some(ROUTINE) => routine_label(row.message.time),
        _ => row.message.body.text.clone(),
    }
}

impl Engine {
    pub async fn execute(self: Arc<Self>, mut assignment: Assignment) -> Ending {
        // No sandbox reports anything, so a call has nothing to wait for.
        assignment.catch_up_requests.close();
        let stop = assignment.turn.stop.clone();
        match stop.run_until_cancelled(self.answer(&assignment)).await {
            Some(Ok(reply)) => Ending::Answered {
                reply,
                notices: vec![],
                conversation: to_raw_value("talk").unwrap(),
            },
            Some(Err(failure)) => Ending::Failed(failure),
            None => Ending::Stopped { conversation: None },
        }
    }

    async fn answer(&self, assignment: &Assignment) -> Result<String, Failure> {
        let labels: Vec<_> = assignment.batch.rows.iter().map(label_of).collect();
        let model = assignment.group.model.as_ref().unwrap();
        self.note_start(&assignment.turn, model, &labels);
        self.ask(model).await?;
        // The newest goes first, so that a poison message fails a turn that has had effects for
        // the messages behind it.
        for label in labels.iter().rev() {
            if self.outside.world().has_kind(label, MessageKind::Poison) {
                return Err(Failure::Permanent("the request was refused".into()));
            }
            self.make_effect(&assignment.turn, label).await;
        }
        self.ask(model).await?;
        Ok(format!("{REPLY_PREFIX}{}", labels.join(" ")))
    }

    fn note_start(&self, turn: &Turn, model: &Model, labels: &[String]) {
        let now = self.outside.clock.now();
        self.outside
            .narrate(format!("  {} begins {labels:?}", turn.group()));
        let mut world = self.outside.world();
        let starts = labels.iter().map(|label| (label.clone(), now));
        world.last_tried.extend(starts);
        let retry_after = world.retry_after.as_ref();
        if retry_after.is_some_and(|asked| asked.model.key == model.key && now < asked.until) {
            let violation = format!("a turn began at {now}, against Retry-After");
            world.violations.push(violation);
        }
    }

    /// Tells `availability` how it went, as the model proxy does.
    async fn ask(&self, model: &Arc<Model>) -> Result<(), Failure> {
        sleep(MODEL_LATENCY).await;
        let Some(fault) = self.fault_for(model) else {
            self.outside.world().retry_after = None;
            self.availability.note_answer(model);
            return Ok(());
        };
        self.outside.world().retry_after = Some(RetryAfter {
            model: model.clone(),
            until: self.outside.clock.now().plus(fault.retry_after),
        });
        self.availability.note_fault(model, &fault);
        Err(Failure::ModelUnavailable(fault.to_string()))
    }

    fn fault_for(&self, model: &Model) -> Option<Fault> {
        let now = self.outside.clock.now();
        let world = self.outside.world();
        let outage = world.model_outage.as_ref()?;
        let has_other_key = outage.cause == Cause::BadKey && outage.model.key != model.key;
        if now >= outage.until || has_other_key {
            return None;
        }
        let mut fault = Fault::new(outage.cause, PROVIDER_TEXT);
        if outage.has_retry_after {
            fault.retry_after = outage.until.elapsed_since(now);
        }
        Some(fault)
    }

    /// Calls a tool as the dispatcher does. Only the journal keeps this from repeating an effect.
    /// When the journal does not know a result, the engine looks for the effect, as a model is told
    /// to.
    async fn make_effect(&self, turn: &Turn, label: &str) {
        loop {
            let mut log = CallLog::new(&self.store, turn.group(), "bank__pay", label);
            log.join(turn).await.unwrap();
            let effect = log.effect(|| "bank pay".into(), label).unwrap();
            let outcome = match log.replay(&effect, label).await {
                Some(earlier) => earlier,
                None => {
                    log.begin(Some(effect), label).await.unwrap();
                    self.pay(turn, label).await;
                    Ok(log.success("paid".into()))
                }
            };
            let is_known = outcome.is_ok();
            log.finish(outcome).await.unwrap();
            let world = self.outside.world();
            if is_known || world.effects.iter().any(|effect| effect.label == label) {
                return;
            }
        }
    }

    async fn pay(&self, turn: &Turn, label: &str) {
        sleep(TOOL_LATENCY).await;
        self.outside.narrate(format!("  effect for {label}"));
        self.outside.world().effects.push(Effect {
            label: label.into(),
            room: turn.chat().id().into(),
        });
        self.outside.changed.notify_waiters();
        sleep(TOOL_LATENCY).await;
    }
}
