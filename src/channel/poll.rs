//! One poll, with all its pages. A mapping does not say how its server lists messages, so a poller
//! learns what it must from the replies.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::{
    Runner,
    feed::Feed,
    intake::{Intake, Taken},
    item::Item,
    line::{Line, Page},
    sift::{Circumstances, Verdict},
};
use crate::{
    domain::time::{millis, now},
    mcp::Bridge,
    store::chats::Position,
};

/// A poll that takes this long is waiting, not working.
pub const HELD: Duration = Duration::from_secs(1);

/// Without `long_poll`, a server may only be slow, so it has to hold a first poll longer to be ready.
const SURELY_HELD: Duration = Duration::from_secs(5);

/// A poll that waited returns what has just come. More messages than this are a slow page of history.
const A_FEW: usize = 3;

/// Seconds by which `$since` lies before the newest message. When a whole page of known messages
/// fills the overlap, the narrower ones get past them.
const OVERLAPS: [i64; 4] = [5, 1, 0, -1];

/// Paging stops at what is this much older than the newest message.
const STALE: i64 = 120_000;

const MAX_PAGES: usize = 1000;

/// Some cursors move with every poll, so history is over after this many that held no message.
const MAX_BARE_POLLS: u32 = 20;

/// Whether the server lists a message again, which decides if a twin with no id is new.
#[derive(Clone, Copy, PartialEq)]
enum Habit {
    Unknown,
    Listed,
    /// It listed something, and then nothing.
    Drained,
    Relists,
}

/// A poll that was fully dealt with: the same again needs no work.
struct Settled {
    arguments: String,
    result: bytes::Bytes,
    problem: Option<String>,
    listed: usize,
}

pub struct Poller<'a> {
    feed: &'a Feed,
    runner: &'a Runner,
    /// It is past the history of all its chats.
    pub primed: bool,
    settled: Option<Settled>,
    habit: Habit,
    /// New messages have been seen to come after known ones.
    ordered: bool,
    bare_polls: u32,
    overlap: usize,
    fullest: usize,
    /// When the last poll that worked began.
    looked: i64,
}

impl<'a> Poller<'a> {
    pub fn new(feed: &'a Feed, runner: &'a Runner) -> Self {
        let (primed, settled, ordered, bare_polls, overlap, fullest, looked) = Default::default();
        Self {
            feed,
            runner,
            primed,
            settled,
            habit: Habit::Unknown,
            ordered,
            bare_polls,
            overlap,
            fullest,
            looked,
        }
    }

    /// Forgets what it has learnt, since the mapping or its chats have changed.
    pub fn start_over(&mut self) {
        *self = Self {
            looked: self.looked,
            ..Self::new(self.feed, self.runner)
        };
    }

    /// Nothing, if the poll was given up for a reload or a stop.
    pub async fn poll(&mut self, line: &Line) -> Result<Option<Taken>> {
        let (feed, inbound) = (self.feed, line.inbound()?);
        let key = feed.key.clone();
        let read = self.runner.store.run(move |db| {
            let mut stored = db.position(&key)?;
            let first = stored.newest.is_none();
            if first {
                stored.newest = db.declared_at(&key)?;
            }
            Ok((stored, first))
        });
        let (stored, first) = read.await?;
        let newest = stored.newest.unwrap_or_else(now);
        if now() - self.looked > 2 * millis(inbound.every.0) + 10_000 {
            self.overlap = 0;
        }
        let since = newest / 1000 - OVERLAPS[self.overlap];
        let arguments = line
            .poll_arguments(feed.chat.as_ref(), stored.cursor.as_deref(), since)
            .await?;

        let began = now();
        let result = tokio::select! {
            result = line.poll(&arguments) => result?,
            () = self.outwait(line) => return Ok(None),
        };
        let same =
            |settled: &&Settled| settled.arguments == arguments && settled.result == result.0;
        if let Some(Settled {
            problem, listed, ..
        }) = self.settled.as_ref().filter(same)
        {
            let (problems, listed) = (problem.iter().cloned().collect(), *listed);
            let taken = Taken {
                problems,
                listed,
                known: listed,
                caught_up: true,
                ..Taken::default()
            };
            self.learn(&taken, began);
            return Ok(Some(taken));
        }

        let page = line.read(feed.chat.as_ref(), &arguments, &result).await?;
        let held = feed.health.borrow().holding;
        let how = Circumstances {
            awaited: held && inbound.long_poll,
            held: held && page.items.iter().filter(|item| item.chat.is_some()).count() <= A_FEW,
            once: inbound.consumes,
            drained: self.habit == Habit::Drained,
            ordered: inbound.newest_first || self.ordered,
            looked: self.looked,
        };
        let mut intake = Intake::new(line, self.runner, &feed.key, how);
        intake.began = began;
        intake.before = Position {
            newest: Some(newest),
            ..stored
        };
        intake.may_prime = !self.primed;
        intake.patient = self.bare_polls < MAX_BARE_POLLS;
        let (items, mut problems) = self.gather(&intake, arguments.clone(), page, first).await?;
        // With nothing readable, this was no first poll: the history is still to come.
        ensure!(
            !items.is_empty() || problems.is_empty(),
            problems.swap_remove(0)
        );
        let mut taken = intake.take(items).await;
        self.learn(&taken, began);

        let repeatable = self.primed
            && taken.problems.is_empty()
            && !inbound.consumes
            && result.0.len() < 256 << 10;
        self.settled = repeatable.then(|| {
            // A copy, so that the read buffer that the result lies in is let go.
            let result = bytes::Bytes::copy_from_slice(&result.0);
            Settled {
                arguments,
                result,
                problem: problems.first().cloned(),
                listed: taken.listed,
            }
        });
        taken.problems.append(&mut problems);
        Ok(Some(taken))
    }

    /// Notes that a poll is being held, and ends when that poll is no longer wanted. A quick one is
    /// always finished: its server may not hand the same messages over again.
    async fn outwait(&self, line: &Line) {
        let (feed, mut current) = (self.feed, self.runner.current.clone());
        let flags = line
            .inbound()
            .map(|inbound| (inbound.long_poll, inbound.consumes));
        let (long_poll, consumes) = flags.unwrap_or_default();
        let noting = async {
            if line.bridge.session().await.is_ok() {
                sleep(HELD).await;
                feed.health.send_modify(|health| health.holding = true);
                sleep(if long_poll {
                    Duration::ZERO
                } else {
                    SURELY_HELD - HELD
                })
                .await;
                feed.health.send_modify(|health| health.ready = true);
            }
            std::future::pending().await
        };
        let replaced = async {
            let is_ours = |bridge: &Arc<Bridge>| Arc::ptr_eq(bridge, &line.bridge);
            let _ = current
                .wait_for(|snapshot| !snapshot.bridges.get(&line.bridge.id).is_some_and(is_ours))
                .await;
        };
        let unwanted = async {
            feed.stop.run_until_cancelled(replaced).await;
            sleep(HELD).await;
        };
        tokio::select! {
            () = noting => {}
            () = unwanted, if !consumes => feed.health.send_modify(|health| health.holding = false),
        }
    }

    /// `page` and as many before it as hold news, from old to new, with what was wrong in them.
    async fn gather(
        &self,
        intake: &Intake<'_>,
        mut arguments: String,
        mut page: Page,
        first: bool,
    ) -> Result<(Vec<Item>, Vec<String>)> {
        let (line, chat) = (intake.line, self.feed.chat.as_ref());
        let (mut pages, mut problems, mut barren) = (Vec::new(), Vec::new(), 0);
        loop {
            problems.append(&mut page.problems);
            let go_on = line.inbound()?.older.is_some() && {
                let sifted = intake.sift(page.items.clone()).await.items;
                let recent = |time: Option<i64>| {
                    time.zip(intake.before.newest)
                        .is_none_or(|(time, newest)| time >= newest - STALE)
                };
                barren = if sifted.is_empty() { barren + 1 } else { 0 };
                match &sifted[..] {
                    // A page may hold nothing but joins and reactions, with messages behind it.
                    [] => !first && barren <= 5,
                    all if first => all.iter().all(|one| one.verdict == Verdict::New),
                    all if all.iter().any(|one| one.is_known()) => false,
                    all => all
                        .iter()
                        .any(|one| one.verdict == Verdict::New || recent(one.item.time)),
                }
            };
            let older = if go_on {
                line.older(chat, &arguments, &page).await?
            } else {
                None
            };
            pages.push(page.items);
            let Some(older) = older else { break };
            if pages.len() == MAX_PAGES {
                problems.push(format!(
                    "{MAX_PAGES} pages were all new; any message before them was left unread"
                ));
                break;
            }
            arguments = older;
            page = line
                .read(chat, &arguments, &line.poll(&arguments).await?)
                .await?;
        }
        Ok((pages.into_iter().rev().flatten().collect(), problems))
    }

    fn learn(&mut self, taken: &Taken, began: i64) {
        self.primed |= taken.caught_up;
        self.ordered |= taken.ordered;
        self.bare_polls += u32::from(!taken.caught_up && taken.listed == 0);
        self.habit = match (self.habit, taken.listed, taken.known) {
            (Habit::Relists, ..) | (_, _, 1..) => Habit::Relists,
            (Habit::Unknown, 0, _) => Habit::Unknown,
            (_, 0, _) => Habit::Drained,
            _ => Habit::Listed,
        };
        self.fullest = self.fullest.max(taken.listed);
        let stuck = taken.known == self.fullest && taken.known > 1;
        self.overlap = if stuck {
            (self.overlap + 1) % OVERLAPS.len()
        } else {
            0
        };
        self.looked = began;
    }
}
