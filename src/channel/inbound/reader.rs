//! The loop that reads one feed, by polling it or by listening to its server's pushes.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{
    completion,
    context::{Phase, PollContext},
    intake::Intake,
    pause::{self, MIN_PAUSE},
    poller::Poller,
    summary::PollOutcome,
};
use crate::{
    channel::{
        feed::Feed,
        mapping::{client::ChannelClient, page::PageReader},
        source::ClientSource,
    },
    domain::{audit::AuditKind, names::Name, time::TimeExt},
    mcp::{Pushes, RawJson},
    store::{Store, chats::FeedPosition},
};

/// The most notifications that are stored in one transaction.
const MAX_PUSH_BATCH: usize = 256;

pub struct FeedReader {
    pub skill: Name,
    pub feed: Arc<Feed>,
    pub source: Arc<dyn ClientSource>,
    pub store: Store,
}

impl FeedReader {
    /// Runs until the feed is stopped, or its channel no longer reads.
    pub async fn run(self) {
        let intake = Intake::new(&self.feed, &self.source, &self.store);
        tokio::select! {
            biased;
            () = self.read(&intake) => {}
            () = completion::run(&intake) => {}
            () = intake.passed_over.write_regularly(&self.store) => {}
        }
        intake.passed_over.write(&self.store);
    }

    async fn read(&self, intake: &Intake<'_>) {
        let feed = &*self.feed;
        let mut poller = Poller::new(intake);
        let mut config_version = 0;
        let mut failures = 0;
        while !feed.stop.is_cancelled() {
            let Some(client) = self.source.client() else {
                break;
            };
            let channel = client.channel.clone();
            let Some(inbound) = &channel.inbound else {
                break;
            };
            if feed.config_version() != config_version {
                config_version = feed.config_version();
                poller.reset();
            }
            if inbound.notification.is_some() {
                let pushes = client.pushes();
                drop(client);
                self.listen(pushes, intake).await;
                continue;
            }

            let started_at = self.now();
            let stopwatch = Instant::now();
            let polled = poller.poll(&client).await;
            drop(client);
            failures = if polled.is_ok() { 0 } else { failures + 1 };

            // If the config changed during the poll, there may be a new chat with history to pass.
            let is_ready = poller.phase() == Phase::Live && feed.config_version() == config_version;
            let pause = match polled {
                Ok(Some(outcome)) => {
                    let duration = stopwatch.elapsed();
                    let pause = pause::after_success(inbound, &outcome, duration, self.silence());
                    self.report_success(outcome, started_at, is_ready);
                    pause
                }
                Ok(None) => Duration::ZERO,
                Err(error) => {
                    self.report_failure(&error);
                    pause::after_failure(inbound, poller.phase(), failures)
                }
            };
            feed.pause(pause).await;
        }
    }

    /// Stores pushed messages until the server is replaced or the feed is stopped.
    async fn listen(&self, pushes: Pushes, intake: &Intake<'_>) {
        self.feed.status.send_modify(|status| status.ready = true);
        let mut pushes = pushes.lock().await;
        loop {
            let mut notifications = Vec::new();
            tokio::select! {
                biased;
                _ = pushes.recv_many(&mut notifications, MAX_PUSH_BATCH) => {}
                () = self.feed.stop.cancelled() => return,
            }
            let server_has_ended = notifications.is_empty();
            match self.source.client() {
                Some(client) if !server_has_ended => {
                    self.store_pushes(&client, &notifications, intake).await;
                }
                _ => break,
            }
        }
        // The next server may not be there yet, and the caller must not look for it in a busy loop.
        sleep(MIN_PAUSE).await;
    }

    async fn store_pushes(
        &self,
        client: &ChannelClient,
        notifications: &[RawJson],
        intake: &Intake<'_>,
    ) {
        let mut items = Vec::new();
        let mut problems = Vec::new();
        for params in notifications {
            match PageReader::read_push(client, params).await {
                Ok(page) => {
                    items.extend(page.items);
                    problems.extend(page.problems);
                }
                Err(error) => problems.push(format!("{error:#}")),
            }
        }
        let context = PollContext::of_push(self.now());
        let position = FeedPosition::default();
        let mut outcome = intake.take(client, items, context, position).await;
        outcome.problems.extend(problems);
        outcome.problems.extend(intake.take_later_problems());
        self.report_success(outcome, self.now(), true);
    }

    fn report_success(&self, outcome: PollOutcome, started_at: Timestamp, is_ready: bool) {
        if outcome.stored > 0 {
            self.feed.record_activity(self.now());
        }
        let error = outcome.problems.into_iter().next();
        if error.is_some() {
            self.log_first_error();
        }
        self.feed.status.send_modify(|status| {
            status.ready |= is_ready || error.is_some();
            status.error = error;
            status.poll_is_held = false;
            status.last_polled_at = Some(started_at);
        });
    }

    fn report_failure(&self, error: &anyhow::Error) {
        self.log_first_error();
        self.feed.status.send_modify(|status| {
            status.ready = true;
            status.error = Some(format!("{error:#}"));
            status.poll_is_held = false;
        });
    }

    /// Logs that the feed fails, unless it already did or is being stopped.
    fn log_first_error(&self) {
        if self.feed.status.borrow().error.is_some() || self.feed.stop.is_cancelled() {
            return;
        }
        // The cause may quote a message of an undeclared chat, so it stays out of the logs.
        tracing::warn!(
            skill = &*self.skill,
            "reading messages fails; `nonnaclaw status` says why"
        );
        let detail = "reading messages fails";
        self.store
            .audit("", AuditKind::Error, &self.feed.key, detail);
    }

    /// The time since a message was last received or sent.
    fn silence(&self) -> Option<Duration> {
        let now = self.now();
        let last_activity = self.feed.last_activity().filter(|time| *time <= now)?;
        Some(now.elapsed_since(last_activity))
    }

    fn now(&self) -> Timestamp {
        self.store.clock().now()
    }
}
