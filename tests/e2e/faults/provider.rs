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
    work::{REFUSED_PREFIX, REPLY_PREFIX, Work, summary},
};
use crate::harness::{model::text, *};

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
        if request.tools().is_empty() {
            return Answer::text(summary(request));
        }
        let work = Work::of(request);
        let unpaid = self.unpaid(&work);
        if unpaid.is_empty() {
            self.hold(request);
            let mut reply = format!("{REPLY_PREFIX}{}", work.labels.join(" "));
            if !work.refused.is_empty() {
                reply += &format!("\n{REFUSED_PREFIX}{}", work.refused.join(" "));
            }
            return Answer::text(reply);
        }
        let mut answer = Answer::default();
        for label in unpaid {
            if let Some((prompt, due)) = reminder_in(label)
                && !work.scheduled.contains(&prompt)
            {
                answer = answer.and_tool("schedule_task", json!({"prompt": prompt, "at": due}));
            }
            answer = answer.and_tool("bank__pay", json!({"label": label}));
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
    fn unpaid<'a>(&self, work: &'a Work) -> Vec<&'a String> {
        let mut unpaid: Vec<_> = work.labels.iter().filter(|label| !is_tick(label)).collect();
        unpaid.retain(|label| !work.paid.contains(*label) && !work.refused.contains(label));
        if !unpaid.iter().any(|label| work.doubted.contains(*label)) {
            return unpaid;
        }
        let chat_dir = self.chat_dir.get().unwrap();
        while chat_dir.join("hang").exists() {
            sleep(POLL);
        }
        sleep(EFFECT_DELAY);
        let effects = fs::read_to_string(chat_dir.join("effects.jsonl")).unwrap_or_default();
        let took_effect = |label: &String| effects.contains(&format!("\"{label}\""));
        unpaid.retain(|label| !(work.doubted.contains(*label) && took_effect(label)));
        unpaid
    }

    fn hold(&self, request: &Request) {
        // A prompt names its chat only if that is another than the last one's.
        let texts = request
            .messages()
            .iter()
            .map(|message| text(&message["content"]));
        let talk: String = texts.collect();
        let newest_chat = talk.rsplit(" id=\"chat:").next().unwrap_or_default();
        let is_held = |room| newest_chat.starts_with(&format!("{room}\""));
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
