//! Decides what to tell the owner: each concern once, and its end once. A concern that keeps
//! coming back is told less and less often.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use tokio::time::Instant;

use super::concern::Findings;
use crate::store::alerts::OpenAlert;

/// A concern that has been told this often within [`BACKOFF_WINDOW`] must last before it is told
/// again: at first for [`FIRST_BACKOFF`], and then twice as long each time.
const ALERTS_BEFORE_BACKOFF: usize = 3;
const BACKOFF_WINDOW: Duration = Duration::from_hours(1);
const FIRST_BACKOFF: Duration = Duration::from_mins(1);

const MAX_PARAGRAPHS: usize = 8;

#[derive(Clone, Default)]
pub struct Ledger {
    pub open: BTreeMap<String, OpenAlert>,
    episodes: HashMap<String, Episode>,
    told_at: HashMap<String, Vec<Instant>>,
}

#[derive(Clone)]
struct Episode {
    began: Instant,
    /// It is over at this time, unless it is seen again.
    ends: Instant,
}

impl Ledger {
    pub fn new(open: BTreeMap<String, OpenAlert>) -> Self {
        Self {
            open,
            ..Self::default()
        }
    }

    /// Whether an alert, or its end, may become due with no change of the status.
    pub fn is_watching(&self) -> bool {
        !self.open.is_empty() || !self.episodes.is_empty()
    }

    /// The one message for all that has changed, which then counts as told. It may be empty.
    pub fn update(&mut self, findings: Findings, now: Instant) -> String {
        let Findings { present, unknown } = findings;
        let mut paragraphs = Vec::new();
        let is_found = |key: &String| present.contains_key(key) || unknown.contains(key);
        self.episodes
            .retain(|key, episode| is_found(key) || episode.ends > now);
        let is_over =
            |key: &String, _: &mut OpenAlert| !is_found(key) && !self.episodes.contains_key(key);
        paragraphs.extend(
            self.open
                .extract_if(.., is_over)
                .map(|(_, alert)| alert.ending),
        );
        self.told_at.retain(|_, times| {
            times.retain(|time| now - *time < BACKOFF_WINDOW);
            !times.is_empty()
        });

        for (key, concern) in present {
            let new = Episode {
                began: now,
                ends: now,
            };
            let episode = self.episodes.entry(key.clone()).or_insert(new);
            episode.ends = now + concern.recovery_time;
            if let Some(open) = self.open.get_mut(&key)
                && concern.level <= open.level
            {
                open.level = concern.level;
                continue;
            }
            let told_at = self.told_at.entry(key.clone()).or_default();
            if !has_lasted(now, episode.began, concern.min_duration, told_at) {
                continue;
            }
            told_at.push(now);
            paragraphs.push(concern.text);
            let alert = OpenAlert {
                level: concern.level,
                ending: concern.ending,
            };
            self.open.insert(key, alert);
        }
        if paragraphs.len() > MAX_PARAGRAPHS {
            let more = paragraphs.split_off(MAX_PARAGRAPHS).len();
            paragraphs.push(format!(
                "There are {more} more changes. See `nonnaclaw status`."
            ));
        }
        paragraphs.join("\n\n")
    }
}

fn has_lasted(now: Instant, began: Instant, min_duration: Duration, told_at: &[Instant]) -> bool {
    let backoff = match told_at.len().checked_sub(ALERTS_BEFORE_BACKOFF) {
        Some(doublings) => FIRST_BACKOFF * (1 << doublings),
        None => Duration::ZERO,
    };
    let unannounced_since = told_at.last().map_or(began, |told| began.max(*told));
    now - began >= min_duration && now - unannounced_since >= backoff
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::alert::concern::Concern;

    /// Each character is ten seconds: `x` present, `X` at a higher level, `?` unknown, `.` absent.
    /// In the result, `D` is an alert and `U` its end.
    fn told(history: &str, min_duration: u64, recovery_time: u64) -> String {
        let mut ledger = Ledger::default();
        let start = Instant::now();
        let mut told = String::new();
        for (tick, state) in (0..).zip(history.chars()) {
            let mut findings = Findings::default();
            let concern = Concern {
                level: (state == 'X').into(),
                min_duration: Duration::from_secs(min_duration),
                recovery_time: Duration::from_secs(recovery_time),
                ..Concern::new("D", "U")
            };
            match state {
                '.' => {}
                '?' => findings.unknown.extend(["a".into()]),
                _ => drop(findings.present.insert("a".into(), concern)),
            }
            let message = ledger.update(findings, start + Duration::from_secs(tick * 10));
            told.push(message.chars().next().unwrap_or('-'));
        }
        told
    }

    #[test]
    fn a_concern_is_told_once_when_it_has_lasted_and_once_when_it_is_over() {
        assert_eq!(told("xxx?x..", 0, 0), "D----U-");
        assert_eq!(told("xx.x?x?x.", 30, 0), "-------DU");
        assert_eq!(told("x.x.x...", 30, 20), "----D-U-");
        assert_eq!(told("xXXx.", 0, 0), "DD--U");
        assert_eq!(told("XxX.", 0, 0), "D-DU");
    }

    #[test]
    fn a_concern_that_lasts_is_told_however_often_it_has_come_and_gone() {
        assert_eq!(told("x.x.x.x.xxxxxxx.", 0, 0), "DUDUDU--------DU");
    }

    #[test]
    fn a_concern_that_comes_and_goes_is_told_three_times_an_hour() {
        let told = told(&"x.".repeat(360), 0, 0);
        assert_eq!(
            (told.matches('D').count(), told.matches('U').count()),
            (6, 6)
        );
    }
}
