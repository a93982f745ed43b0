//! Follows `inbound.older`, so that a burst larger than a page loses nothing.

use std::{collections::HashSet, mem, time::Duration};

use anyhow::Result;
use jiff::Timestamp;

use super::{
    classify::{Class, Classified, classify},
    context::PollContext,
};
use crate::{
    channel::mapping::{
        item::Item,
        page::{Page, PageReader},
    },
    domain::time::TimeExt,
    store::Store,
};

pub const MAX_PAGES: usize = 1000;

/// How many pages in a row may hold no message.
const MAX_EMPTY_PAGES: u32 = 5;

/// Paging stops at messages that are this much older than the feed's position, and are not new.
const MAX_PAGING_AGE: Duration = Duration::from_mins(2);

/// Where a poll starts from.
#[derive(Clone, Copy)]
pub enum Start {
    /// The feed has never been read. No message before this time can be new.
    FirstPoll(Timestamp),
    /// The time of the newest message that the feed has had.
    After(Timestamp),
}

impl Start {
    pub fn time(self) -> Timestamp {
        match self {
            Self::FirstPoll(time) | Self::After(time) => time,
        }
    }
}

/// The content of all pages of one poll.
pub struct Pages {
    /// From old to new, by the server's order.
    pub items: Vec<Item>,
    pub problems: Vec<String>,
}

pub struct Pager<'a> {
    pub reader: PageReader<'a>,
    pub store: &'a Store,
    pub context: PollContext,
    pub start: Start,
}

impl Pager<'_> {
    /// Reads the pages before `page` as long as they may hold news. `arguments` asked for `page`.
    pub async fn read_back_from(&self, mut page: Page, mut arguments: String) -> Result<Pages> {
        let client = self.reader.client;
        let can_page = client.inbound()?.older.is_some();
        let mut newest_first = Vec::new();
        let mut problems = Vec::new();
        let mut empty_pages = 0;
        let mut asked = HashSet::from([arguments.clone()]);
        loop {
            problems.append(&mut page.problems);
            let mut older = None;
            if can_page {
                let classified = classify(self.store, client, page.items.clone(), self.context);
                let messages = classified.await.messages;
                empty_pages = if messages.is_empty() {
                    empty_pages + 1
                } else {
                    0
                };
                if needs_older_page(&messages, self.start, empty_pages) {
                    older = self.reader.older_arguments(&arguments, &page).await?;
                }
            }
            newest_first.push(mem::take(&mut page.items));

            let Some(older) = older.filter(|older| asked.insert(older.clone())) else {
                break;
            };
            if newest_first.len() == MAX_PAGES {
                problems.push(format!(
                    "{MAX_PAGES} pages were all new; any message before them was left unread"
                ));
                break;
            }
            arguments = older;
            let result = client.poll(&arguments).await?;
            let older_page = self.reader.read_result(&arguments, &result).await?;
            if older_page.repeats(&page) {
                break;
            }
            page = older_page;
        }
        let items = newest_first.into_iter().rev().flatten().collect();
        Ok(Pages { items, problems })
    }
}

/// Whether there may be news before a page with these `messages`. `empty_pages` counts the pages
/// in a row that held no message, including this one.
fn needs_older_page(messages: &[Classified], start: Start, empty_pages: u32) -> bool {
    let is_new = |message: &Classified| message.class == Class::New;
    match start {
        // A first poll reads only the history that could later be taken for new.
        Start::FirstPoll(earliest) => {
            let could_be_new = |message: &Classified| {
                is_new(message) || (!message.is_known() && message.item.time >= Some(earliest))
            };
            !messages.is_empty() && messages.iter().all(could_be_new)
        }
        // A page may hold nothing but joins and reactions, with messages behind it.
        Start::After(_) if messages.is_empty() => empty_pages <= MAX_EMPTY_PAGES,
        Start::After(_) if reaches_known(messages) => false,
        Start::After(newest) => {
            let limit = newest.minus(MAX_PAGING_AGE);
            let is_recent =
                |message: &Classified| message.item.time.is_none_or(|time| time >= limit);
            messages.iter().any(is_new) || messages.iter().any(is_recent)
        }
    }
}

/// Whether a page reaches back to what has been read. A known message that is dated after an unseen
/// one does not show that, since a server that sorts by time lists it among the news.
fn reaches_known(messages: &[Classified]) -> bool {
    let unseen = messages.iter().filter(|message| !message.is_known());
    let oldest_unseen = unseen.filter_map(|message| message.item.time).min();
    let mut known = messages.iter().filter(|message| message.is_known());
    known.any(|message| oldest_unseen.is_none() || message.item.time <= oldest_unseen)
}
