//! The model of the fault run. It pays once for each message and reminder, and replies with their
//! labels. It asks again for all of that at each try, so only the journal stops a repeat.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
    thread::sleep,
    time::Duration,
};

use jiff::Timestamp;
use serde_json::json;

use super::{
    clock::FastClock,
    traffic::{is_tick, reminder_in},
};
use crate::harness::*;

/// Starts the line of a reply that lists its labels.
pub const REPLY_PREFIX: &str = "re: ";

/// What the server says in each error.
pub const PROVIDER_TEXT: &str = "words of the provider";

/// How long a call that was cut off may still take effect.
const EFFECT_DELAY: Duration = Duration::from_millis(500);

const POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub enum Refusal {
    Status(u16),
    /// 429, with the seconds until the outage ends, or one second if it has no set end.
    RetryAfter,
    Cut,
}

#[derive(Default)]
pub struct State {
    /// Each of these answers one request.
    pub next_refusals: Vec<Refusal>,
    pub outage: Option<Outage>,
    /// A turn in this room waits before its reply, for as long as this is set.
    pub held_room: Option<&'static str>,
    pub is_holding: bool,
}

#[derive(Clone, Copy)]
pub struct Outage {
    pub refusal: Refusal,
    pub until: Timestamp,
}

#[derive(Default)]
pub struct Provider {
    pub clock: Arc<FastClock>,
    /// The working directory of the chat server.
    pub chat_dir: OnceLock<PathBuf>,
    state: Mutex<State>,
}

impl Provider {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn answer(&self, request: &Request) -> Answer {
        if let Some(refusal) = self.refuse() {
            return refusal;
        }
        let labels = script::asked(request);
        if labels.is_empty() || request.tools().is_empty() {
            return Answer::text("A summary.");
        }
        let results = request.results();
        let unpaid = self.unpaid(&labels, &results);
        if unpaid.is_empty() {
            self.hold(request);
            return Answer::text(format!("{REPLY_PREFIX}{}", labels.join(" ")));
        }
        let mut answer = Answer::default();
        for label in unpaid {
            answer = answer.and_tool("bank__pay", json!({"label": label}));
            if let Some((prompt, due)) = reminder_in(label).filter(|_| results.is_empty()) {
                answer = answer.and_tool("schedule_task", json!({"prompt": prompt, "at": due}));
            }
        }
        answer
    }

    fn refuse(&self) -> Option<Answer> {
        let now = self.clock.now();
        let mut state = self.state();
        let outage = state.outage.filter(|outage| now < outage.until);
        let refusal = outage.map(|outage| outage.refusal);
        Some(match refusal.or_else(|| state.next_refusals.pop())? {
            Refusal::Status(status) => Answer::error(status, PROVIDER_TEXT),
            Refusal::Cut => Answer::cut(),
            Refusal::RetryAfter => {
                let left = outage.map_or(0, |outage| outage.until.duration_since(now).as_secs());
                Answer::retry_after(429, left as u64 + 1)
            }
        })
    }

    /// After a call that failed, it looks whether that took effect, as a careful model would.
    fn unpaid<'a>(&self, labels: &'a [String], results: &[String]) -> Vec<&'a String> {
        let mut unpaid: Vec<_> = labels.iter().filter(|label| !is_tick(label)).collect();
        unpaid.retain(|label| !results.contains(&format!("paid {label}")));
        if results.is_empty() || unpaid.is_empty() {
            return unpaid;
        }
        let chat_dir = self.chat_dir.get().unwrap();
        while chat_dir.join("hang").exists() {
            sleep(POLL);
        }
        sleep(EFFECT_DELAY);
        let effects = fs::read_to_string(chat_dir.join("effects.jsonl")).unwrap_or_default();
        unpaid.retain(|label| !effects.contains(&format!("\"{label}\"")));
        unpaid
    }

    fn hold(&self, request: &Request) {
        let prompt = request.prompt();
        let is_held = |room| prompt.contains(&format!("<chat id=\"chat:{room}\""));
        loop {
            let mut state = self.state();
            if !state.held_room.is_some_and(is_held) {
                return;
            }
            state.is_holding = true;
            drop(state);
            sleep(POLL);
        }
    }
}
