//! Puts connections in the audit trail: the first to a destination at once, and the rest as counts.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep_until};

use crate::domain::{audit::AuditKind, owner::Owner, sync::lock, tasks::Tasks};

/// The time between two entries for a destination doubles from the first of these to the second.
/// So a long poll makes 24 entries a day.
const FIRST_INTERVAL: Duration = Duration::from_secs(60);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60 * 60);

/// How many destinations are told apart, for each owner and kind of entry.
const MAX_SUBJECTS: usize = 256;

/// The subject under which all further destinations are counted.
const OTHER_SUBJECTS: &str = "other hosts";

/// Writes an entry's group, kind, subject and detail.
type Writer = dyn Fn(&str, AuditKind, &str, &str) + Send + Sync;

#[derive(Clone)]
pub struct Trail {
    writer: Arc<Writer>,
    tasks: Tasks,
    counters: Arc<Mutex<HashMap<Source, CountersBySubject>>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Source {
    owner: Owner,
    kind: AuditKind,
}

type CountersBySubject = HashMap<String, Counter>;

struct Counter {
    written_at: Instant,
    interval: Duration,
    /// How many have happened since the last entry. A task waits to write them, if there are any.
    unwritten: u64,
}

impl Counter {
    fn is_stale(&self) -> bool {
        self.unwritten == 0 && self.written_at.elapsed() > LONGEST_INTERVAL
    }
}

impl Trail {
    pub fn new(
        writer: impl Fn(&str, AuditKind, &str, &str) + Send + Sync + 'static,
        tasks: Tasks,
    ) -> Self {
        Self {
            writer: Arc::new(writer),
            tasks,
            counters: Arc::default(),
        }
    }

    pub fn record(&self, owner: Owner, kind: AuditKind, mut subject: &str, detail: &str) {
        let source = Source { owner, kind };
        let mut all = lock(&self.counters);
        let counters = all.entry(source.clone()).or_default();
        counters.retain(|_, counter| !counter.is_stale());
        if counters.len() >= MAX_SUBJECTS && !counters.contains_key(subject) {
            subject = OTHER_SUBJECTS;
        }
        let Some(counter) = counters.get_mut(subject) else {
            let counter = Counter {
                written_at: Instant::now(),
                interval: FIRST_INTERVAL,
                unwritten: 0,
            };
            counters.insert(subject.into(), counter);
            return self.write(&source, subject, detail);
        };
        counter.unwritten += 1;
        if counter.unwritten == 1 {
            let due = counter.written_at + counter.interval;
            let writing = self.clone().write_count(due, source, subject.into());
            self.tasks.spawn(writing);
        }
    }

    /// Writes a count when it is due, or at shutdown.
    async fn write_count(self, due: Instant, source: Source, subject: String) {
        let shutdown = self.tasks.shutdown();
        shutdown.run_until_cancelled(sleep_until(due)).await;
        let mut all = lock(&self.counters);
        if let Some(counters) = all.get_mut(&source)
            && let Some(counter) = counters.get_mut(&subject)
        {
            counter.written_at = Instant::now();
            counter.interval = LONGEST_INTERVAL.min(counter.interval * 2);
            let count = mem::take(&mut counter.unwritten);
            self.write(&source, &subject, &format!("{count} more"));
        }
    }

    fn write(&self, Source { owner, kind }: &Source, subject: &str, detail: &str) {
        match owner {
            Owner::Group(group) => (self.writer)(group, *kind, subject, detail),
            Owner::Skill(_) => (self.writer)("", *kind, subject, &format!("{owner}: {detail}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[derive(Clone, Default)]
    struct Entries(Arc<Mutex<Vec<String>>>);

    impl Entries {
        fn trail(&self) -> Trail {
            let entries = self.0.clone();
            let writer = move |_: &str, _, subject: &str, detail: &str| {
                lock(&entries).push(format!("{subject} {detail}"));
            };
            Trail::new(writer, Tasks::default())
        }

        fn take(&self) -> Vec<String> {
            mem::take(&mut lock(&self.0))
        }
    }

    fn connect(trail: &Trail, subject: &str) {
        let owner = Owner::Skill("mail".parse().unwrap());
        trail.record(owner, AuditKind::Web, subject, "CONNECT");
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_connection_is_written_at_once_and_the_rest_a_minute_later() {
        let entries = Entries::default();
        let trail = entries.trail();
        for _ in 0..5 {
            connect(&trail, "a:1");
        }
        sleep(Duration::from_secs(59)).await;
        assert_eq!(entries.take(), ["a:1 skill mail: CONNECT"]);
        sleep(Duration::from_secs(2)).await;
        assert_eq!(entries.take(), ["a:1 skill mail: 4 more"]);
        let runtime = tokio::runtime::Handle::current();
        assert_eq!(runtime.metrics().num_alive_tasks(), 0);

        connect(&trail, "a:1");
        trail.tasks.stop().await;
        assert_eq!(entries.take(), ["a:1 skill mail: 1 more"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_day_of_long_polls_makes_about_one_entry_an_hour() {
        let entries = Entries::default();
        let trail = entries.trail();
        for _ in 0..24 * 120 {
            connect(&trail, "a:1");
            sleep(Duration::from_secs(30)).await;
        }
        assert!((24..=31).contains(&entries.take().len()));
    }

    #[tokio::test(start_paused = true)]
    async fn endless_names_are_counted_together_until_there_is_room_again() {
        let entries = Entries::default();
        let trail = entries.trail();
        for number in 0..MAX_SUBJECTS + 1001 {
            connect(&trail, &format!("{number}.test:1"));
        }
        sleep(LONGEST_INTERVAL * 2).await;
        connect(&trail, "a:1");
        let last = [
            "other hosts skill mail: CONNECT",
            "other hosts skill mail: 1000 more",
            "a:1 skill mail: CONNECT",
        ];
        assert_eq!(entries.take()[MAX_SUBJECTS..], last);
    }
}
