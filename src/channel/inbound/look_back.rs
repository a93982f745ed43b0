//! Finds messages that reached the server late, and so lie behind what an ordinary poll lists.
//!
//! A scan lists the messages of a recent period again, one page with each ordinary poll. Short
//! periods are scanned often, and long ones seldom. A period that an ordinary poll covers is not
//! scanned, so a quiet feed makes hardly any more calls.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::time::{Instant, timeout};

use super::paging::MAX_PAGES;
use crate::{
    channel::mapping::{
        item::Item,
        page::{Page, PageReader},
    },
    config::types::Inbound,
    domain::time::TimeExt,
};

/// How late a message may be and still be looked for.
pub const MAX_LATENESS: Duration = Duration::from_hours(7 * 24);

const PERIODS: [Period; 3] = [
    Period {
        lateness: Duration::from_mins(2),
        pause: Duration::from_secs(5),
    },
    Period {
        lateness: Duration::from_hours(2),
        pause: Duration::from_mins(1),
    },
    Period {
        lateness: MAX_LATENESS,
        pause: Duration::from_mins(10),
    },
];

/// A failure may be a rate limit, so all scans rest for this long after one.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_mins(1);

/// A page may hold nothing but reactions, so a scan passes this many in a row with no message.
const MAX_EMPTY_PAGES: u32 = 1;

const PAGE_DEADLINE: Duration = Duration::from_secs(30);

/// The resolution of `$since`.
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
struct Period {
    lateness: Duration,
    /// The time between two scans.
    pause: Duration,
}

/// The times between which an ordinary poll may miss a new message.
#[derive(Clone, Copy)]
pub struct Gap {
    /// Anything before this is history.
    pub from: Timestamp,
    pub to: Timestamp,
}

/// The scans of one feed.
pub struct LookBack {
    scanners: [Scanner; PERIODS.len()],
}

struct Scanner {
    period: Period,
    due: Instant,
    /// What had reached the server by this time has been found.
    scanned_at: Timestamp,
    scan: Option<Scan>,
}

/// A scan that has more pages to read.
struct Scan {
    started_at: Timestamp,
    gap: Gap,
    since: Timestamp,
    /// Those of the next page.
    arguments: String,
    pages: usize,
    /// How many pages in a row held no message.
    empty_pages: u32,
}

/// What the first page of an ordinary poll leaves to the scans.
#[derive(Default)]
pub struct FirstPage {
    /// The time of its oldest message. Absent if the server has no page before it.
    oldest_listed: Option<Timestamp>,
    /// The arguments for the page before it, if a scan can start there.
    older_arguments: Option<String>,
}

impl FirstPage {
    /// `arguments` asked for `page`, whose oldest message is from `oldest_listed`.
    pub async fn of(
        reader: PageReader<'_>,
        inbound: &Inbound,
        arguments: &str,
        page: &Page,
        oldest_listed: Option<Timestamp>,
    ) -> Self {
        let without_older_arguments = Self {
            oldest_listed,
            older_arguments: None,
        };
        // A scan that asks by time has a first page of its own.
        if lists_by_arrival(inbound) || inbound.asks_by_time() || oldest_listed.is_none() {
            return without_older_arguments;
        }
        match reader.older_arguments(arguments, page).await {
            Ok(None) => Self::default(),
            Ok(older_arguments) => Self {
                oldest_listed,
                older_arguments,
            },
            // A scan meets the same failure, and reports it.
            Err(_) => without_older_arguments,
        }
    }

    /// Where this poll may have missed a message that a scan can find. Anything before `from` is
    /// history, and `newest` is the feed's position.
    pub fn gap(&self, inbound: &Inbound, from: Timestamp, newest: Timestamp) -> Option<Gap> {
        if lists_by_arrival(inbound) {
            return None;
        }
        let by_time = inbound.asks_by_time().then_some(newest);
        let by_page = inbound.older.as_ref().and(self.oldest_listed);
        let to = by_time.max(by_page)?;
        Some(Gap { from, to })
    }
}

/// Nothing is ever behind the position of such a feed.
fn lists_by_arrival(inbound: &Inbound) -> bool {
    inbound.consumes || inbound.asks_by_cursor()
}

impl LookBack {
    /// `read_at` is a time at which the feed is known to have been read.
    pub fn new(read_at: Timestamp) -> Self {
        let scanners = PERIODS.map(|period| Scanner {
            period,
            due: Instant::now(),
            scanned_at: read_at,
            scan: None,
        });
        Self { scanners }
    }

    /// Makes at most one call, for the scan that has been due the longest. Returns the messages
    /// that it listed, most of which are known. `first_page` is that of the last ordinary poll.
    pub async fn read_page(
        &mut self,
        reader: PageReader<'_>,
        first_page: &FirstPage,
        gap: Gap,
        now: Timestamp,
    ) -> Result<Vec<Item>> {
        for scanner in &mut self.scanners {
            scanner.skip_if_covered(gap, now);
        }
        let scanners = self.scanners.iter_mut();
        let due = scanners.filter(|scanner| scanner.due <= Instant::now());
        let Some(scanner) = due.min_by_key(|scanner| scanner.due) else {
            return Ok(Vec::new());
        };
        let read = scanner.read_page(reader, first_page, gap, now);
        let read = timeout(PAGE_DEADLINE, read).await;
        let items = read.context("the server did not answer").flatten();
        if items.is_err() {
            scanner.due = Instant::now() + scanner.period.pause;
            for scanner in &mut self.scanners {
                scanner.due = scanner.due.max(Instant::now() + PAUSE_AFTER_FAILURE);
            }
        }
        items
    }
}

impl Scanner {
    /// The part of `gap` in which a message may have arrived since the last scan.
    fn part_of(&self, gap: Gap, now: Timestamp) -> Gap {
        let from = self.scanned_at.min(now).minus(self.period.lateness);
        Gap {
            from: from.max(gap.from),
            to: gap.to,
        }
    }

    fn skip_if_covered(&mut self, gap: Gap, now: Timestamp) {
        let is_due = self.scan.is_none() && self.due <= Instant::now();
        if is_due && gap.to <= self.part_of(gap, now).from {
            self.finish(now);
        }
    }

    fn finish(&mut self, started_at: Timestamp) {
        self.scanned_at = started_at;
        self.due = Instant::now() + self.period.pause;
    }

    async fn read_page(
        &mut self,
        reader: PageReader<'_>,
        first_page: &FirstPage,
        gap: Gap,
        now: Timestamp,
    ) -> Result<Vec<Item>> {
        let mut scan = match self.scan.take() {
            Some(scan) => scan,
            None => Scan::start(reader, first_page, self.part_of(gap, now), now).await?,
        };
        let result = reader.client.poll(&scan.arguments).await?;
        let page = reader.read_result(&scan.arguments, &result).await?;
        let from = scan.gap.from;
        match scan.advance(reader, &page).await? {
            Some(arguments) => {
                self.due = Instant::now();
                self.scan = Some(Scan { arguments, ..scan });
            }
            None => self.finish(scan.started_at),
        }
        // A message with no time could be history.
        let mut items = page.items;
        items.retain(|item| item.is_message() && item.time >= Some(from));
        Ok(items)
    }
}

impl Scan {
    async fn start(
        reader: PageReader<'_>,
        first_page: &FirstPage,
        gap: Gap,
        now: Timestamp,
    ) -> Result<Self> {
        let client = reader.client;
        let arguments = match &first_page.older_arguments {
            Some(arguments) => arguments.clone(),
            None => client.poll_arguments(reader.chat, None, gap.from).await?,
        };
        Ok(Self {
            started_at: now,
            gap,
            since: gap.from,
            arguments,
            pages: 0,
            empty_pages: 0,
        })
    }

    /// The arguments for the page after `page`, unless the scan is over. It goes backwards with
    /// `inbound.older`, and otherwise forwards with `$since`.
    async fn advance(&mut self, reader: PageReader<'_>, page: &Page) -> Result<Option<String>> {
        let times = page.items.iter().filter_map(|item| item.time);
        self.pages += 1;
        self.empty_pages = match times.clone().next() {
            Some(_) => 0,
            None => self.empty_pages + 1,
        };
        if self.pages == MAX_PAGES || self.empty_pages > MAX_EMPTY_PAGES {
            return Ok(None);
        }
        let client = reader.client;
        if client.inbound()?.older.is_some() {
            if times.min().is_some_and(|oldest| oldest < self.gap.from) {
                return Ok(None);
            }
            return reader.older_arguments(&self.arguments, page).await;
        }
        let Some(newest) = times.max().filter(|newest| *newest < self.gap.to) else {
            return Ok(None);
        };
        // The page may have ended within a second, so the next one starts with that second again.
        self.since = newest.minus(SECOND).max(self.since.plus(SECOND));
        let arguments = client.poll_arguments(reader.chat, None, self.since);
        Ok(Some(arguments.await?))
    }
}
