//! Makes the polls of one feed, and keeps what they have shown about its server.

use std::{future::pending, time::Duration};

use anyhow::{Result, bail};
use bytes::Bytes;
use jiff::Timestamp;
use tokio::time::sleep;

use super::{
    context::{Delivery, HELD_AFTER, Phase, PollContext},
    intake::Intake,
    knowledge::Knowledge,
    paging::{Pager, Pages, Start},
    summary::{PollOutcome, PollSummary},
};
use crate::{
    channel::{
        feed::Feed,
        mapping::{
            client::ChannelClient,
            page::{Page, PageReader},
        },
        source::ClientSource,
    },
    config::types::Inbound,
    domain::time::TimeExt,
    mcp::RawJson,
    store::{Db, Store, chats::FeedPosition},
};

/// Without `long_poll`, a server may only be slow. So it has to hold a first poll this long before
/// the feed counts as ready.
const SURELY_HELD_AFTER: Duration = Duration::from_secs(5);

/// The feed was interrupted if its last poll was two intervals and this much ago.
const INTERRUPTION_MARGIN: Duration = Duration::from_secs(10);

/// A result of this size or more is not kept for comparison with the next.
const MAX_CACHED_RESULT_BYTES: usize = 256 << 10;

/// A poll that was fully dealt with. The same result for the same arguments needs no work.
struct CachedPoll {
    arguments: String,
    result: Bytes,
    listed: usize,
    problem: Option<String>,
}

pub struct Poller<'a> {
    feed: &'a Feed,
    source: &'a dyn ClientSource,
    intake: Intake<'a>,
    store: &'a Store,
    knowledge: Knowledge,
    cached: Option<CachedPoll>,
    /// When the last poll that worked began.
    last_polled_at: Option<Timestamp>,
}

impl<'a> Poller<'a> {
    pub fn new(
        feed: &'a Feed,
        source: &'a dyn ClientSource,
        intake: Intake<'a>,
        store: &'a Store,
    ) -> Self {
        Self {
            feed,
            source,
            intake,
            store,
            knowledge: Knowledge::default(),
            cached: None,
            last_polled_at: None,
        }
    }

    pub fn phase(&self) -> Phase {
        self.knowledge.phase
    }

    /// Forgets what it has learned, since the mapping or its chats have changed.
    pub fn reset(&mut self) {
        self.knowledge = Knowledge::default();
        self.cached = None;
    }

    /// Makes one poll with all its pages, and stores what is new. Returns `None` if the poll was
    /// abandoned because of a reload or a stop.
    pub async fn poll(&mut self, client: &ChannelClient) -> Result<Option<PollOutcome>> {
        let inbound = client.inbound()?;
        let clock = self.store.clock();
        let chat = self.feed.chat.as_ref();

        let key = self.feed.key.clone();
        let (cursor, start) = self.store.run(move |db| read_start(db, &key)).await?;
        if self.was_interrupted(inbound, clock.now()) {
            self.knowledge.overlap.reset();
        }
        let since = self.knowledge.overlap.since(start.time());
        let arguments = client
            .poll_arguments(chat, cursor.as_deref(), since)
            .await?;

        let started_at = clock.now();
        let Some(result) = self.call_server(client, inbound, &arguments).await? else {
            return Ok(None);
        };
        if let Some(outcome) = self.cached_outcome(&arguments, &result) {
            self.learn(&outcome.summary, started_at);
            return Ok(Some(outcome));
        }

        let reader = PageReader { client, chat };
        let page = reader.read_result(&arguments, &result).await?;
        let context = self.context(inbound, &page, started_at);
        let pager = Pager {
            reader,
            store: self.store,
            context,
            start,
        };
        let Pages {
            items,
            mut problems,
        } = pager.read_back_from(page, arguments.clone()).await?;
        // If nothing could be read, this was not a first poll: the history is still to come.
        if items.is_empty() && !problems.is_empty() {
            bail!(problems.swap_remove(0));
        }

        let position = FeedPosition {
            cursor,
            newest: Some(start.time()),
        };
        let mut outcome = self.intake.take(client, items, context, position).await;
        self.learn(&outcome.summary, started_at);

        let is_cacheable = self.phase() == Phase::Live
            && outcome.problems.is_empty()
            && !inbound.consumes
            && result.0.len() < MAX_CACHED_RESULT_BYTES;
        self.cached = is_cacheable.then(|| CachedPoll {
            arguments,
            // The result is copied, so that the read buffer that it lies in can be freed.
            result: Bytes::copy_from_slice(&result.0),
            listed: outcome.summary.listed,
            problem: problems.first().cloned(),
        });
        outcome.problems.append(&mut problems);
        Ok(Some(outcome))
    }

    fn was_interrupted(&self, inbound: &Inbound, now: Timestamp) -> bool {
        let two_intervals = inbound.every.0.saturating_mul(2);
        let limit = two_intervals.saturating_add(INTERRUPTION_MARGIN);
        self.last_polled_at
            .is_none_or(|polled_at| now.elapsed_since(polled_at) > limit)
    }

    fn cached_outcome(&self, arguments: &str, result: &RawJson) -> Option<PollOutcome> {
        let cached = self.cached.as_ref()?;
        let is_same = cached.arguments == arguments && cached.result == result.0;
        is_same.then(|| PollOutcome {
            summary: PollSummary::of_repeat(cached.listed),
            stored: 0,
            problems: Vec::from_iter(cached.problem.clone()),
        })
    }

    fn context(&self, inbound: &Inbound, page: &Page, started_at: Timestamp) -> PollContext {
        let delivery = if self.feed.status.borrow().poll_is_held {
            let messages = page.items.iter().filter(|item| item.is_message()).count();
            Delivery::of_held_poll(inbound.long_poll, messages)
        } else {
            Delivery::Immediate
        };
        PollContext {
            phase: self.phase(),
            delivery,
            repeats: self.knowledge.repeats(inbound),
            order: self.knowledge.order(inbound),
            started_at,
            last_polled_at: self.last_polled_at,
        }
    }

    fn learn(&mut self, summary: &PollSummary, started_at: Timestamp) {
        self.knowledge.learn(summary);
        self.last_polled_at = Some(started_at);
    }

    /// Returns `None` if the poll was abandoned. A poll that consumes messages never is.
    async fn call_server(
        &self,
        client: &ChannelClient,
        inbound: &Inbound,
        arguments: &str,
    ) -> Result<Option<RawJson>> {
        let report_if_held = async {
            self.report_held_poll(client, inbound).await;
            pending().await
        };
        tokio::select! {
            result = client.poll(arguments) => result.map(Some),
            never = report_if_held => never,
            () = self.poll_is_unwanted(client), if !inbound.consumes => {
                self.feed.status.send_modify(|status| status.poll_is_held = false);
                Ok(None)
            }
        }
    }

    /// Runs beside a poll, and updates the feed's status as long as the server holds that poll.
    async fn report_held_poll(&self, client: &ChannelClient, inbound: &Inbound) {
        // The time that the server needs to start does not count.
        if client.server.wait_until_up().await.is_err() {
            return;
        }
        let status = &self.feed.status;
        sleep(HELD_AFTER).await;
        status.send_modify(|status| status.poll_is_held = true);
        if !inbound.long_poll {
            sleep(SURELY_HELD_AFTER - HELD_AFTER).await;
        }
        status.send_modify(|status| status.ready = true);
    }

    /// Ends a moment after the feed is stopped or its server is replaced. That moment lets a quick
    /// poll finish, since its server may not list the same messages again.
    async fn poll_is_unwanted(&self, client: &ChannelClient) {
        let replaced = self.source.server_replaced(client);
        self.feed.stop.run_until_cancelled(replaced).await;
        sleep(HELD_AFTER).await;
    }
}

/// The feed's cursor, and the time from which it is to be read.
fn read_start(db: &Db, feed: &str) -> Result<(Option<String>, Start)> {
    let position = db.feed_position(feed)?;
    let start = match position.newest {
        Some(newest) => Start::After(newest),
        None => Start::FirstPoll(db.feed_declared_at(feed)?.unwrap_or(db.now())),
    };
    Ok((position.cursor, start))
}
