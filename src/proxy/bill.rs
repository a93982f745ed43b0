//! The cost of one model call.

use std::sync::Arc;

use jiff::tz::TimeZone;
use tokio::time::Instant;

use crate::{
    config::desired::Model,
    domain::{audit::AuditKind, event::Event, names::Name},
    policy::meter::{Meter, Reading, ResponseEnd},
    store::{Store, usage::MeteredCall},
    turn::record::Recorder,
};

/// Who pays for a call.
pub struct Payer {
    pub store: Store,
    pub zone: TimeZone,
    pub group: Name,
    pub model: Arc<Model>,
    /// The record of the turn that the call is part of, if any.
    pub recorder: Option<Arc<Recorder>>,
}

/// It is settled once, however the call ends: at the latest when it is dropped.
pub struct Bill {
    pub meter: Meter,
    started: Instant,
    /// Absent once the bill is settled or waived.
    payer: Option<Payer>,
}

impl Bill {
    pub fn new(payer: Payer, meter: Meter) -> Self {
        Self {
            meter,
            started: Instant::now(),
            payer: Some(payer),
        }
    }

    /// The call cost nothing.
    pub fn waive(&mut self) {
        self.payer = None;
    }

    /// The writes are queued at once, so they come before the group's next budget check.
    pub fn settle(&mut self, end: ResponseEnd) {
        let Some(Payer {
            store,
            zone,
            group,
            model,
            recorder,
        }) = self.payer.take()
        else {
            return;
        };
        let Some(Reading { tokens, estimated }) = self.meter.total(end, self.started.elapsed())
        else {
            return;
        };
        let cost = model.price.map(|price| price.of(tokens));
        let model = model.for_sandbox.name.clone();
        store.audit(
            &group,
            AuditKind::Tokens,
            &model,
            &format!("{} in, {} out", tokens.input, tokens.output),
        );
        let turn = recorder.as_ref().map(|recorder| recorder.turn().key);
        let event = Event::Tokens {
            model: model.clone(),
            tokens,
            cost,
            estimated,
        };
        drop(store.run_unsynced(move |db| {
            let call = MeteredCall {
                group: &group,
                model: &model,
                turn,
                tokens,
                cost,
            };
            db.add_usage(&zone, &call)
        }));
        if let Some(recorder) = recorder {
            drop(recorder.record(event));
        }
    }
}

impl Drop for Bill {
    fn drop(&mut self) {
        self.settle(ResponseEnd::Abandoned);
    }
}
