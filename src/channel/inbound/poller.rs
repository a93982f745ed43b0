//! Makes the polls of one feed, and keeps what they have shown about its server.

use std::{future::pending, time::Duration};

use anyhow::{Result, bail};
use bytes::Bytes;
use jiff::Timestamp;
use tokio::time::sleep;

use super::{
    classify::MAX_CLOCK_SKEW,
    context::{Delivery, HELD_AFTER, Phase, PollContext},
    intake::Intake,
    knowledge::Knowledge,
    look_back::{FirstPage, Gap, LookBack},
    paging::{Pager, Pages, Start},
    summary::{PollOutcome, PollSummary},
};
use crate::{
    channel::{
        feed::Feed,
        mapping::{
            client::ChannelClient,
            item::Item,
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
    intake: &'a Intake<'a>,
    store: &'a Store,
    knowledge: Knowledge,
    cached: Option<CachedPoll>,
    /// When the last poll that worked began.
    last_polled_at: Option<Timestamp>,
    /// That of the last poll that worked.
    first_page: FirstPage,
    /// Where the last poll may have missed a message. Absent after a failure.
    gap: Option<Gap>,
    /// When the first of the feed's chats was declared, once that has been read.
    declared_at: Option<Timestamp>,
    look_back: Option<LookBack>,
}

impl<'a> Poller<'a> {
    pub fn new(intake: &'a Intake<'a>) -> Self {
        Self {
            feed: intake.feed,
            source: &**intake.source,
            intake,
            store: intake.store,
            knowledge: Knowledge::default(),
            cached: None,
            last_polled_at: None,
            first_page: FirstPage::default(),
            gap: None,
            declared_at: None,
            look_back: None,
        }
    }

    pub fn phase(&self) -> Phase {
        self.knowledge.phase
    }

    /// Forgets what it has learned, since the mapping or its chats have changed.
    pub fn reset(&mut self) {
        self.knowledge = Knowledge::default();
        self.cached = None;
        self.gap = None;
        self.declared_at = None;
    }

    /// Makes one poll, and stores what is new. Returns `None` if the poll was abandoned because of
    /// a reload or a stop.
    pub async fn poll(&mut self, client: &ChannelClient) -> Result<Option<PollOutcome>> {
        self.intake.correct_future_times().await;
        // These are read before the ordinary poll and taken after it, so that they cannot overtake
        // any of its messages.
        let earlier_items = self.look_back(client).await;
        let mut problems = self.intake.take_later_problems();
        if !problems.is_empty() {
            // An acknowledgement may have to be repeated.
            self.cached = None;
        }
        let Some(mut outcome) = self.poll_latest(client).await? else {
            return Ok(None);
        };
        if !earlier_items.is_empty() {
            let key = self.feed.key.clone();
            let position = self.store.run(move |db| db.feed_position(&key)).await?;
            let context = PollContext::of_look_back(self.store.clock().now());
            let late = self
                .intake
                .take(client, earlier_items, context, position)
                .await;
            outcome.stored += late.stored;
            problems.extend(late.problems);
        }
        outcome.problems.append(&mut problems);
        Ok(Some(outcome))
    }

    /// Reads one page of earlier messages, if one is due. A failure does not fail the poll.
    async fn look_back(&mut self, client: &ChannelClient) -> Vec<Item> {
        let (Some(gap), Some(look_back)) = (self.gap.take(), &mut self.look_back) else {
            return Vec::new();
        };
        let chat = self.feed.chat.as_ref();
        let now = self.store.clock().now();
        let reader = PageReader { client, chat };
        let read = look_back.read_page(reader, &self.first_page, gap, now);
        match self.feed.stop.run_until_cancelled(read).await {
            Some(Ok(items)) => items,
            Some(Err(error)) => {
                let problem = format!("looking for late messages failed: {error:#}");
                self.intake.add_later_problems([problem]);
                Vec::new()
            }
            None => Vec::new(),
        }
    }

    /// Reads from the feed's position, with all the pages that hold news.
    async fn poll_latest(&mut self, client: &ChannelClient) -> Result<Option<PollOutcome>> {
        let inbound = client.inbound()?;
        let clock = self.store.clock();
        let chat = self.feed.chat.as_ref();

        let key = self.feed.key.clone();
        // A time in the future has been corrected in the store since it was read.
        let declared_at = self.declared_at.filter(|time| *time <= clock.now());
        let read = move |db: &Db| read_start(db, &key, declared_at);
        let StoredStart {
            cursor,
            start,
            declared_at,
        } = self.store.run(read).await?;
        self.declared_at = Some(declared_at);
        self.look_back
            .get_or_insert_with(|| LookBack::new(start.time()));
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
            self.learn(inbound, &outcome.summary, start, started_at);
            return Ok(Some(outcome));
        }

        let reader = PageReader { client, chat };
        let page = reader.read_result(&arguments, &result).await?;
        let oldest_listed = page.items.iter().filter_map(|item| item.time).min();
        let first_page = page.without_items();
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
        // This runs a filter, so it comes after the messages have been stored.
        self.first_page =
            FirstPage::of(reader, inbound, &arguments, &first_page, oldest_listed).await;
        self.learn(inbound, &outcome.summary, start, started_at);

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
        let pages_by_time = inbound.asks_by_time() && inbound.older.is_none();
        PollContext {
            phase: self.phase(),
            delivery,
            repeats: self.knowledge.repeats(inbound),
            order: self.knowledge.order(inbound),
            started_at,
            overlap: pages_by_time.then_some(self.knowledge.overlap),
        }
    }

    fn learn(
        &mut self,
        inbound: &Inbound,
        summary: &PollSummary,
        start: Start,
        started_at: Timestamp,
    ) {
        self.knowledge.learn(summary);
        self.last_polled_at = Some(started_at);
        if let Some(declared_at) = self.declared_at
            && self.phase() == Phase::Live
        {
            let from = declared_at.minus(MAX_CLOCK_SKEW);
            self.gap = self.first_page.gap(inbound, from, start.time());
        }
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

/// What the store says about where a feed is to be read.
struct StoredStart {
    cursor: Option<String>,
    start: Start,
    declared_at: Timestamp,
}

/// `declared_at` is read from the store unless it is given.
fn read_start(db: &Db, feed: &str, declared_at: Option<Timestamp>) -> Result<StoredStart> {
    let position = db.feed_position(feed)?;
    let declared_at = match declared_at {
        Some(time) => time,
        None => db.feed_declared_at(feed)?.unwrap_or(db.now()),
    };
    let first_poll = Start::FirstPoll(declared_at.minus(MAX_CLOCK_SKEW));
    Ok(StoredStart {
        cursor: position.cursor,
        start: position.newest.map_or(first_poll, Start::After),
        declared_at,
    })
}
