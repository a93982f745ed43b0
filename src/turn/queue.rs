//! Decides which turns start, runs each of them, and commits how it ended.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{FutureExt, future::Either};
use jiff::Timestamp;
use tokio::{task::JoinSet, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    active::{ActiveTurns, Turn},
    activity::ActivityFeed,
    assignment::Assignment,
    availability::{Availability, Outage},
    batch::Batch,
    breaker::{Admission, Breaker},
    commit::{Commit, Ending},
    interrupted::end_interrupted_turns,
    progress::ProgressReporter,
    slow_loop,
    waiting::Wait,
};
use crate::{
    config::{
        desired::{Desired, Group},
        live::LiveConfig,
    },
    domain::{
        audit::AuditKind,
        event::{TurnEnd, TurnOutcome},
        failure::Failure,
        names::Name,
        sync::lock,
        time::TimeExt,
    },
    store::{Db, Store, Topic, inbox::InboxRow},
};

/// How long a message waits for the files of those behind it, so that an album makes one turn.
const MAX_WAIT_FOR_FILES: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Queue {
    pub store: Store,
    pub config: LiveConfig,
    pub turns: Arc<ActiveTurns>,
    pub availability: Arc<Availability>,
    pub activity: ActivityFeed,
}

/// What the queue keeps in memory while it runs.
#[derive(Default)]
struct State {
    breakers: HashMap<Name, Breaker>,
    running: JoinSet<FinishedTurn>,
}

struct FinishedTurn {
    batch: Arc<Batch>,
    /// When the turn ended, if it ended with a reply.
    replied_at: Option<Timestamp>,
}

impl Queue {
    /// Runs each turn with `execute`. Once `stop` is cancelled it starts no more turns, and returns
    /// when the last one has ended.
    pub async fn run<F>(self, execute: impl Fn(Assignment) -> F + 'static, stop: CancellationToken)
    where
        F: Future<Output = Ending> + Send + 'static,
    {
        let mut state = State::default();
        let schedule = async {
            end_interrupted_turns(&self.store).await;
            self.schedule(&execute, &mut state).await;
        };
        // A turn whose beginning this cuts short is marked as interrupted at the next start.
        stop.run_until_cancelled(schedule).await;
        state.running.join_all().await;
    }

    /// Starts turns as they become possible. Never returns.
    async fn schedule<F>(&self, execute: &(impl Fn(Assignment) -> F + 'static), state: &mut State)
    where
        F: Future<Output = Ending> + Send + 'static,
    {
        let clock = self.store.clock();
        let mut inbox = self.store.watch(Topic::Inbox);
        let mut config = self.config.subscribe();
        let mut recoveries = self.availability.watch_recoveries();
        loop {
            inbox.mark_unchanged();
            let mut wake_times = Vec::new();
            let read = |db: &Db| Ok((db.inbox_heads()?, db.chats_with_incomplete()?));
            let (heads, fetching_chats) = self.store.run_unsynced_with_retry(read).await;
            for head in heads {
                let desired = config.get();
                let Some(group) = self.free_group_for(&head, &desired) else {
                    continue;
                };
                let Some(reservation) = self.turns.reserve(&group.name) else {
                    continue;
                };
                let waited = head.received..head.received.plus(MAX_WAIT_FOR_FILES);
                if fetching_chats.contains(&head.message.chat) && waited.contains(&clock.now()) {
                    wake_times.push(waited.end);
                    continue;
                }
                let model = desired
                    .model_for(&group, head.message.task.as_deref())
                    .cloned();
                // Someone at a terminal would rather have the model asked now, and hear why it fails.
                let outage = model
                    .as_ref()
                    .filter(|_| !head.is_attended())
                    .and_then(|model| self.availability.obstacle(model));
                if let Some(Outage {
                    error, retry_at, ..
                }) = outage
                {
                    let wait = Wait::ForModel {
                        error,
                        until: retry_at,
                    };
                    wake_times.push(retry_at);
                    wake_times.extend(self.explain(wait, desired, head).await);
                    continue;
                }
                if state.running.len() >= desired.settings.sandbox.max_running as usize {
                    wake_times.extend(self.explain(Wait::ForSlot, desired, head).await);
                    continue;
                }
                let breaker = state.breakers.entry(group.name.clone()).or_default();
                if let Some(suspects) = breaker.suspects(&head) {
                    let name = group.name.clone();
                    let chat = head.message.chat.clone();
                    let read = move |db: &Db| db.backlog(&name, &chat, &suspects);
                    breaker.note_backlog(&head, self.store.run_with_retry(read).await);
                }
                let mut admission = match head.deferral.not_before {
                    Some(time) if time > clock.now() => Admission::WaitUntil(time),
                    _ => breaker.admit(&head, clock.now()),
                };
                if admission == Admission::Start {
                    admission = slow_loop::admit(&self.store, &head).await;
                    if admission != Admission::Start {
                        breaker.take_back_start();
                    }
                }
                match admission {
                    Admission::WaitUntil(time) => wake_times.push(time),
                    Admission::KeepAsContext { notice } => {
                        self.keep_as_context(desired, head, notice).await
                    }
                    Admission::Start => {
                        if let Some(assignment) =
                            Assignment::begin(&self.store, &self.activity, desired, group, head)
                                .await
                        {
                            model.inspect(|model| self.availability.note_trial(model));
                            self.turns.insert(assignment.turn.clone());
                            let turn = self.clone().run_and_commit(assignment, execute);
                            state.running.spawn(turn.inspect(|_| drop(reservation)));
                        }
                    }
                }
            }
            tokio::select! {
                Some(Ok(finished)) = state.running.join_next() => self.release(finished, state),
                _ = inbox.changed() => {}
                _ = recoveries.changed() => {}
                () = self.turns.pause_ended.notified() => {}
                () = config.changed() => self.availability.end_pauses(),
                () = clock.sleep_until(wake_times.into_iter().min()) => {}
            }
        }
    }

    /// Tells the chat of `head` why it waits, if that is due. Returns when to call this again.
    async fn explain(
        &self,
        wait: Wait,
        desired: Arc<Desired>,
        head: InboxRow,
    ) -> Option<Timestamp> {
        let chat = &head.message.chat;
        if head.deferral.chat_was_told || (chat.is_terminal() && !chat.is_page()) {
            return None;
        }
        // Under load, many chats wait for a moment. That is not worth a write.
        let notice_time = wait.notice_time(&head);
        if matches!(wait, Wait::ForSlot) && notice_time > self.store.clock().now() {
            return Some(notice_time);
        }
        // After a failure, the next change of anything tries again.
        let explained = self.store.run(move |db| wait.explain(db, &desired, &head));
        explained.await.ok().flatten()
    }

    /// The group that is to answer `head`, if it has no turn running.
    fn free_group_for(&self, head: &InboxRow, desired: &Desired) -> Option<Arc<Group>> {
        let message = &head.message;
        // A message whose group or chat has left the config waits for it to come back.
        let group = desired.groups.get(&message.group)?;
        let is_ours = group.speaks_in(&message.chat);
        // A chat that has moved waits for its old group's turn, so that the journal is complete.
        let is_busy = self.turns.of_group(&group.name).is_some()
            || self.turns.in_chat(&message.chat).is_some();
        (is_ours && !is_busy).then(|| group.clone())
    }

    /// Runs a turn, and commits how it ended.
    fn run_and_commit<F, E>(
        self,
        mut assignment: Assignment,
        execute: &E,
    ) -> impl Future<Output = FinishedTurn> + use<F, E>
    where
        E: Fn(Assignment) -> F,
        F: Future<Output = Ending> + Send + 'static,
    {
        let began = Instant::now();
        let turn = assignment.turn.clone();
        let group = assignment.group.clone();
        let batch = assignment.batch.clone();
        let began_fresh = assignment
            .conversation
            .as_ref()
            .is_some_and(|conversation| conversation.fresh);
        let progress = ProgressReporter {
            store: self.store.clone(),
            desired: assignment.desired.clone(),
            recorder: turn.recorder.clone(),
            batch: batch.clone(),
        };
        let execution = match assignment.foregone_ending.take() {
            Some(ending) => Either::Left(std::future::ready(ending)),
            None => Either::Right(execute(assignment)),
        };
        async move {
            let over = turn.over.clone().drop_guard();
            let ending = tokio::select! {
                biased;
                ending = execution => ending,
                never = progress.run() => match never {},
            };
            drop(over);
            lock(&turn.postponed).clear();
            let batch = batch.with(&lock(&turn.joined));
            let duration = began.elapsed();
            let ended_at = self.store.clock().now();
            let desired = self.config.get();
            let model = desired.model_for(&group, batch.task());
            let models_are_paused =
                model.is_some_and(|model| self.availability.are_all_unavailable(model));
            if let Some(model) = model
                && !matches!(ending, Ending::Failed(Failure::ModelUnavailable(_)))
            {
                self.availability.note_whole_turn(model);
            }
            drop(desired);
            let commit = {
                let config = self.config.clone();
                let batch = batch.clone();
                let key = turn.recorder.turn().key;
                move |db: &Db| {
                    db.keep_only_messages_of_turn(key, &batch.ids())?;
                    Commit {
                        db,
                        desired: &config.get(),
                        group: &group,
                        batch: &batch,
                        began_fresh,
                        models_are_paused,
                    }
                    .run(&ending)
                }
            };
            let end = turn.recorder.finish(commit).await;
            self.report(&turn, &batch, &end, duration);
            FinishedTurn {
                batch,
                replied_at: end.reply.map(|_| ended_at),
            }
        }
    }

    /// Tells `status` and the audit trail how a turn ended.
    fn report(&self, turn: &Turn, batch: &Batch, end: &TurnEnd, duration: Duration) {
        let error = end
            .reason
            .clone()
            .filter(|_| end.outcome == TurnOutcome::Failed);
        if let Some(error) = &error {
            tracing::warn!(group = %turn.group(), turn = %turn.id(), error, "the turn failed");
        }
        self.turns.set_last_error(turn.group(), error);
        if end.outcome == TurnOutcome::Answered {
            self.turns.keep_left_out(turn);
        }
        let reason = end
            .reason
            .as_ref()
            .map_or_else(String::new, |reason| format!(": {reason}"));
        let detail = format!(
            "{}{reason} ({} in {} ms, turn {})",
            end.outcome,
            turn.chat(),
            duration.as_millis(),
            turn.id()
        );
        self.store.audit(
            turn.group(),
            AuditKind::Turn,
            batch.task().unwrap_or(turn.chat()),
            &detail,
        );
    }

    /// Frees the group of a turn that has been committed.
    fn release(&self, finished: FinishedTurn, state: &mut State) {
        let head = finished.batch.head();
        self.turns.remove(&head.message.group);
        if let Some(time) = finished.replied_at {
            state
                .breakers
                .entry(head.message.group.clone())
                .or_default()
                .note_reply(head, time);
        }
    }

    async fn keep_as_context(
        &self,
        desired: Arc<Desired>,
        row: InboxRow,
        notice: Option<&'static str>,
    ) {
        let (kind, detail) = match notice {
            Some(_) => (
                AuditKind::Refusal,
                "the breaker stopped an endless exchange",
            ),
            None => (
                AuditKind::Message,
                "kept as context after all, to end a loop",
            ),
        };
        let message = &row.message;
        self.store
            .audit(&message.group, kind, &message.chat, detail);
        let kept = self.store.run_with_retry(move |db| {
            if let Some(notice) = notice {
                let message = &row.message;
                db.post(&desired.compose(&message.chat, notice, message.body.reply.as_deref()))?;
                db.remember_said(&message.group, &message.chat, notice)?;
            }
            db.keep_as_context(row.id)
        });
        kept.await;
    }
}
