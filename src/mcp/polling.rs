//! Keeps the daemon's thread awake while a server's messages follow each other closely.
//!
//! A quick server answers in less time than it takes to wake a sleeping thread, and a script makes
//! its next call as quickly. A message that comes alone never starts this.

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

/// With one processor, the thread would only keep the server from answering.
static HAS_SPARE_PROCESSOR: LazyLock<bool> =
    LazyLock::new(|| available_parallelism().is_ok_and(|count| count.get() > 1));

#[derive(Default)]
pub struct Polling {
    last_message: Mutex<Option<Instant>>,
    wanted: Notify,
}

impl Polling {
    /// Call this when messages have been read or written.
    pub fn note_message(&self) {
        let previous = lock(&self.last_message).replace(Instant::now());
        if is_recent(previous) && *HAS_SPARE_PROCESSOR {
            self.wanted.notify_one();
        }
    }

    pub async fn run(&self) -> Infallible {
        loop {
            self.wanted.notified().await;
            while is_recent(*lock(&self.last_message)) {
                // The runtime looks for input, and runs its other tasks, but does not sleep.
                yield_now().await;
            }
        }
    }
}

fn is_recent(time: Option<Instant>) -> bool {
    time.is_some_and(|time| time.elapsed() < MAX_GAP)
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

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
