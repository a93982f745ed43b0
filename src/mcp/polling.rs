//! Keeps the daemon's thread awake while a server's messages follow each other closely.
//!
//! A quick server answers in less time than it takes to wake a sleeping thread, and a script makes
//! its next call as quickly.

use std::{
    convert::Infallible,
    sync::{LazyLock, Mutex},
    thread::available_parallelism,
    time::{Duration, Instant},
};

use tokio::{sync::Notify, task::yield_now};

use crate::domain::sync::lock;

/// Messages follow each other closely if less than this lies between them. It is also the longest
/// that the thread looks for the next one.
const MAX_GAP: Duration = Duration::from_micros(100);

/// One call is two messages. Single calls, and those to a slow server, never make a burst this long.
const MIN_BURST_LENGTH: u32 = 6;

/// With one processor, the thread would only keep the server from answering.
static HAS_SPARE_PROCESSOR: LazyLock<bool> =
    LazyLock::new(|| available_parallelism().is_ok_and(|count| count.get() > 1));

#[derive(Default)]
pub struct Polling {
    burst: Mutex<Burst>,
    wanted: Notify,
}

/// The latest messages that have followed each other closely.
#[derive(Default)]
struct Burst {
    length: u32,
    last_message: Option<Instant>,
}

impl Polling {
    /// Call this when messages have been read or written.
    pub fn note_message(&self) {
        let length = lock(&self.burst).add(Instant::now());
        if length >= MIN_BURST_LENGTH && *HAS_SPARE_PROCESSOR {
            self.wanted.notify_one();
        }
    }

    pub async fn run(&self) -> Infallible {
        loop {
            self.wanted.notified().await;
            while lock(&self.burst).goes_on_at(Instant::now()) {
                // The runtime looks for input, and runs its other tasks, but does not sleep.
                yield_now().await;
            }
        }
    }
}

impl Burst {
    /// Returns the length of the burst that the message is part of.
    fn add(&mut self, time: Instant) -> u32 {
        if !self.goes_on_at(time) {
            self.length = 0;
        }
        self.length = self.length.saturating_add(1);
        self.last_message = Some(time);
        self.length
    }

    fn goes_on_at(&self, time: Instant) -> bool {
        self.last_message.is_some_and(|last| time - last < MAX_GAP)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    #[test]
    fn a_gap_ends_a_burst() {
        let start = Instant::now();
        let mut burst = Burst::default();
        let times = [0, 50, 100, 1000, 1050].map(|micros| start + Duration::from_micros(micros));
        assert_eq!(times.map(|time| burst.add(time)), [1, 2, 3, 1, 2]);
    }

    /// Paused time moves on only when the runtime has nothing to do.
    #[tokio::test(start_paused = true)]
    async fn the_thread_sleeps_again_when_the_messages_stop() {
        let polling = Polling::default();
        for _ in 0..100 {
            polling.note_message();
        }
        let outcome = timeout(Duration::from_secs(60), polling.run()).await;
        assert!(outcome.is_err());
    }
}
