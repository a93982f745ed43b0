//! The models of one turn, and which of them is asked next.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    agent::engine::Failure,
    wire::{Blame, Model, cause::Cause, fault::Fault},
};

const MAX_RETRIES: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_millis(200);

/// Each silence takes minutes, so it counts as this many failures.
const FAILURES_PER_SILENCE: u32 = 3;

/// A fallback is one more party that sees the text, and it starts with an empty cache. So a model
/// gets a second try first, if that can be made within this time.
const QUICK_RETRY: Duration = Duration::from_secs(2);

/// The host waits out a longer pause, so that it holds no sandbox and the chat is told.
const MAX_WAIT: Duration = Duration::from_secs(10);

/// The models that a turn may ask, in the order of its fallbacks.
pub struct FallbackChain {
    max_retries: u32,
    entries: Vec<Entry>,
    /// A model that has taken over keeps the rest of the turn.
    current: usize,
}

struct Entry {
    model: Model,
    /// Since it last answered.
    failures: u32,
    /// Absent if it is not worth asking again in this turn.
    ready_at: Option<Instant>,
    last_fault: Option<Fault>,
}

impl FallbackChain {
    /// `models` must not be empty.
    pub fn new(models: &[Model], in_outage: bool) -> Self {
        let now = Instant::now();
        let entry = |model: &Model| Entry {
            model: model.clone(),
            failures: 0,
            ready_at: Some(now),
            last_fault: None,
        };
        Self {
            entries: models.iter().map(entry).collect(),
            current: 0,
            max_retries: if in_outage { 0 } else { MAX_RETRIES },
        }
    }

    pub fn current(&self) -> &Model {
        &self.entries[self.current].model
    }

    /// A change lasts for this turn.
    pub fn current_mut(&mut self) -> &mut Model {
        &mut self.entries[self.current].model
    }

    pub fn has_untried_model(&self) -> bool {
        let mut later = self.entries.iter().skip(self.current + 1);
        later.any(|entry| entry.last_fault.is_none())
    }

    pub fn note_answer(&mut self) {
        let entry = &mut self.entries[self.current];
        entry.failures = 0;
        entry.last_fault = None;
        self.max_retries = MAX_RETRIES;
    }

    /// Chooses the model to ask after the current one has failed, and returns when to ask it.
    pub fn after_fault(&mut self, fault: Fault, deadline: Instant) -> Result<Instant, Failure> {
        let now = Instant::now();
        let entry = &mut self.entries[self.current];
        let backoff = FIRST_BACKOFF * 2u32.pow(entry.failures.min(MAX_RETRIES));
        let delay = backoff.max(fault.retry_after);
        entry.failures += if fault.cause == Cause::Silent {
            FAILURES_PER_SILENCE
        } else {
            1
        };
        let can_retry = fault.cause.is_temporary()
            && entry.failures <= self.max_retries
            && delay <= MAX_WAIT
            && delay < deadline.saturating_duration_since(now);
        entry.ready_at = can_retry.then(|| now + delay);
        entry.last_fault = Some(fault);
        if can_retry && entry.failures == 1 && delay <= QUICK_RETRY {
            return Ok(now + delay);
        }

        let entries = self.entries.iter().enumerate();
        let ready = entries.filter_map(|(index, entry)| Some((entry.ready_at?, index)));
        let (ready_at, index) = ready.min().ok_or_else(|| self.failure())?;
        self.current = index;
        Ok(ready_at)
    }

    fn failure(&self) -> Failure {
        let mut reasons = Vec::new();
        for entry in &self.entries {
            let Some(fault) = &entry.last_fault else {
                continue;
            };
            reasons.push(match self.entries.len() {
                1 => fault.to_string(),
                _ => format!("{}: {fault}", entry.model.id),
            });
        }
        Failure {
            reason: reasons.join("; "),
            blame: Blame::Model,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The models that are asked, in order, if each always fails with its cause.
    async fn asked(causes: &[Cause]) -> String {
        let model = |index: usize| Model {
            id: index.to_string(),
            ..Model::default()
        };
        let mut models = FallbackChain::new(&Vec::from_iter((0..causes.len()).map(model)), false);
        let deadline = Instant::now() + Duration::from_secs(900);
        let mut asked = String::new();
        loop {
            asked += &models.current().id;
            match models.after_fault(Fault::new(causes[models.current], ""), deadline) {
                Ok(time) => tokio::time::sleep_until(time).await,
                Err(_) => return asked,
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_busy_model_gets_a_second_try_before_its_fallback() {
        assert_eq!(asked(&[Cause::Busy]).await, "000000");
        assert_eq!(asked(&[Cause::Silent]).await, "00");
        assert_eq!(asked(&[Cause::BadKey, Cause::NoCredit]).await, "01");
        assert_eq!(asked(&[Cause::Busy, Cause::BadKey]).await, "0010000");
        assert_eq!(
            asked(&[Cause::Silent, Cause::BadKey, Cause::BadKey]).await,
            "0120"
        );
    }
}
