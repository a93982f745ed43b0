//! One source of messages: a chat that is polled on its own, a poll for all chats, or pushes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Runner,
    intake::{Intake, Taken},
    line::Line,
    sift::{Circumstances, Verdict},
};
use crate::{
    bridge::Json,
    host::{backoff, now},
    rules::names::ChatId,
    store::chats::Position,
};

const FASTEST: Duration = Duration::from_millis(50);

/// A conversation is over after this long in silence.
const LIVELY: i64 = 120_000;

/// A long poll that took this long was waiting, not working.
const HELD: Duration = Duration::from_secs(1);

const MAX_PAGES: usize = 1000;

#[derive(Default, Clone)]
pub struct Health {
    /// It has got past what was there before, or has failed once.
    pub ready: bool,
    pub error: Option<String>,
    /// When the last poll that worked began.
    pub polled: i64,
}

pub struct Feed {
    /// The chat, or for all of its chats the skill.
    pub key: String,
    pub chat: Option<ChatId>,
    pub health: watch::Sender<Health>,
    pub poke: Notify,
    pub stop: CancellationToken,
    pub last_activity: AtomicI64,
}

/// What one poll leaves for the next.
struct Memory {
    born: i64,
    /// The last poll that was fully dealt with: the same again needs no work.
    settled: Option<(String, Json, Option<String>)>,
    primed: bool,
}

impl Feed {
    pub async fn run(self: Arc<Self>, runner: Arc<Runner>) {
        let mut memory = Memory { born: now(), settled: None, primed: false };
        let (mut failures, mut mapping) = (0, None);
        while let Some(line) = runner.line().filter(|_| !self.stop.is_cancelled()) {
            let Ok(inbound) = line.inbound().cloned() else { break };
            if mapping.replace(line.channel.clone()).is_none_or(|old| !Arc::ptr_eq(&old, &line.channel)) {
                (memory.settled, memory.primed) = (None, false);
            }
            if inbound.notification.is_some() {
                self.listen(line, &runner).await;
                continue;
            }
            let (began, clock) = (now(), Instant::now());
            let outcome = self.poll(&line, &runner, &mut memory).await;
            drop(line);
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            let lively = now() - self.last_activity.load(Ordering::Relaxed) < LIVELY;
            let pause = match &outcome {
                // Until a first poll works, what arrives cannot be told from history.
                Err(_) if !memory.primed => backoff::after(failures, Duration::from_secs(3)),
                Err(_) => backoff::after(failures, Duration::from_secs(5)).max(inbound.every.0),
                Ok(taken) if taken.moved => Duration::ZERO,
                Ok(taken) if inbound.long_poll && (taken.new > 0 || clock.elapsed() > HELD) => Duration::ZERO,
                Ok(_) if inbound.long_poll => inbound.every.0.min(HELD),
                Ok(taken) if taken.new > 0 || lively => (inbound.every.0 / 4).max(FASTEST),
                Ok(_) => inbound.every.0,
            };
            self.report(&runner, began, outcome, memory.primed);
            if !pause.is_zero() {
                self.stop.run_until_cancelled(timeout(pause, self.poke.notified())).await;
            }
        }
    }

    fn report(&self, runner: &Runner, began: i64, outcome: Result<Taken>, primed: bool) {
        if outcome.as_ref().is_ok_and(|taken| taken.new > 0) {
            self.last_activity.store(now(), Ordering::Relaxed);
        }
        let polled = outcome.is_ok().then_some(began);
        let error = outcome.map_or_else(|error| Some(format!("{error:#}")), |taken| taken.problems.into_iter().next());
        self.health.send_modify(|health| {
            if error.is_some() && health.error.is_none() && !self.stop.is_cancelled() {
                // The cause may quote a message of an undeclared chat, so it stays out of logs.
                tracing::warn!(skill = &*runner.skill, "reading messages fails; `nonnaclaw status` says why");
                runner.store.audit("", "error", &self.key, "reading messages fails");
            }
            *health = Health {
                ready: health.ready || primed || error.is_some(),
                error,
                polled: polled.unwrap_or(health.polled),
            };
        });
    }

    fn intake<'a>(&'a self, line: &'a Line, runner: &'a Runner, before: Position, how: Circumstances) -> Intake<'a> {
        Intake {
            line,
            store: &runner.store,
            current: &runner.current,
            feed: &self.key,
            began: now(),
            before,
            how,
            may_prime: false,
        }
    }

    async fn poll(&self, line: &Line, runner: &Runner, memory: &mut Memory) -> Result<Taken> {
        let (inbound, chat) = (line.inbound()?, self.chat.as_ref());
        let key = self.key.clone();
        let stored = runner.store.run(move |db| db.position(&key)).await?;
        let first = stored.newest.is_none();
        let before = Position { newest: stored.newest.or(Some(memory.born)), ..stored };
        let mut arguments =
            line.poll_arguments(chat, before.cursor.as_deref(), before.newest.unwrap_or_default()).await?;
        let mut intake = self.intake(line, runner, before, Circumstances { awaited: false, once: inbound.consumes });
        intake.may_prime = !memory.primed;

        let held = async {
            if inbound.long_poll && line.bridge.session().await.is_ok() {
                sleep(HELD).await;
                intake.how.awaited = true;
                self.health.send_modify(|health| health.ready = true);
            }
            // What a consuming server has handed over cannot be asked for again, so that poll is finished.
            if inbound.consumes { std::future::pending().await } else { self.stop.cancelled().await }
        };
        let result = tokio::select! {
            result = line.poll(&arguments) => result?,
            () = held => return Ok(Taken::default()),
        };
        if let Some((_, _, problem)) =
            memory.settled.as_ref().filter(|(asked, got, _)| *asked == arguments && got.0 == result.0)
        {
            return Ok(Taken { problems: problem.iter().cloned().collect(), ..Taken::default() });
        }
        let asked = arguments.clone();

        let mut page = line.read(chat, &arguments, &result).await?;
        let (mut pages, mut problems) = (Vec::new(), Vec::new());
        loop {
            problems.append(&mut page.problems);
            let all_new = inbound.older.is_some() && !(first && chat.is_none()) && {
                let sifted = intake.sift(page.items.clone()).await.items;
                let stale = |time: Option<i64>| {
                    time.zip(intake.before.newest).is_some_and(|(time, newest)| time < newest - LIVELY)
                };
                let new = |verdict, time| verdict == Verdict::New || (verdict == Verdict::Undeclared && !stale(time));
                // A page may hold nothing but joins and reactions, with messages behind it.
                let barren = sifted.is_empty()
                    && pages.iter().rev().take(5).filter(|items: &&Vec<_>| items.is_empty()).count() < 5;
                (barren && memory.primed)
                    || (!sifted.is_empty() && sifted.iter().all(|one| new(one.verdict, one.item.time)))
            };
            let older = if all_new { line.older(chat, &arguments, &page).await? } else { None };
            pages.push(page.items);
            let Some(older) = older else { break };
            if pages.len() == MAX_PAGES {
                problems.push(format!("{MAX_PAGES} pages were all new; any message before them was left unread"));
                break;
            }
            arguments = older;
            page = line.read(chat, &arguments, &line.poll(&arguments).await?).await?;
        }
        let items: Vec<_> = pages.into_iter().rev().flatten().collect();
        // With nothing readable, this was no first poll: the history is still to come.
        ensure!(!items.is_empty() || problems.is_empty(), problems.swap_remove(0));
        let mut taken = intake.take(items).await;
        memory.primed |= taken.caught_up;
        let repeatable = memory.primed && taken.problems.is_empty() && !inbound.consumes && result.0.len() < 256 << 10;
        // A copy, so that the read buffer that the result lies in is let go.
        memory.settled =
            repeatable.then(|| (asked, Json(bytes::Bytes::copy_from_slice(&result.0)), problems.first().cloned()));
        taken.problems.append(&mut problems);
        Ok(taken)
    }

    /// Stores pushed messages until the bridge is replaced or the feed is stopped.
    async fn listen(&self, line: Line, runner: &Runner) {
        let pushes = line.bridge.pushes.clone();
        drop(line);
        self.health.send_modify(|health| health.ready = true);
        let mut pushes = pushes.lock().await;
        loop {
            let params = tokio::select! {
                biased;
                params = pushes.recv() => params,
                () = self.stop.cancelled() => return,
            };
            let Some(params) = params else { return sleep(FASTEST).await };
            let Some(line) = runner.line() else { return };
            let outcome = async {
                let page = line.read_push(&params).await?;
                let intake =
                    self.intake(&line, runner, Position::default(), Circumstances { awaited: true, once: true });
                let mut taken = intake.take(page.items).await;
                taken.problems.extend(page.problems);
                Ok(taken)
            };
            self.report(runner, now(), outcome.await, true);
        }
    }
}
