//! Decides which turns start, and which sandboxes have been idle long enough.

use std::{collections::HashMap, sync::Arc};

use tokio::{task::JoinSet, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    Groups, Turn,
    breaker::{Breaker, Verdict},
};
use crate::{
    config::desired::{Desired, Group},
    domain::{
        audit::AuditKind,
        ids::random_id,
        names::Name,
        sync::lock,
        time::{millis, now, sleep_until},
    },
    store::{Topic, inbox::Stored},
};

impl Groups {
    /// Once `stop` is cancelled it starts no more turns, and returns when the last has ended.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let (mut inbox, mut current) = (self.store.watch(Topic::Inbox), self.current.clone());
        let mut breakers: HashMap<Name, Breaker> = HashMap::new();
        let mut running = JoinSet::new();
        while !stop.is_cancelled() {
            inbox.mark_unchanged();
            let heads = self.store.run_with_retry(|db| db.inbox_heads()).await;
            let desired = current.borrow_and_update().desired.clone();
            let mut wake = Vec::new();
            for row in heads {
                // A row whose group or chat left the config waits for its return.
                let ours = |group: &&Arc<Group>| {
                    row.message.task.is_some() || group.speaks_in(&row.message.chat)
                };
                let Some(group) = desired.groups.get(&row.message.group).filter(ours) else {
                    continue;
                };
                if running.len() >= desired.settings.sandbox.max_running as usize
                    || self.turn(&group.name).is_some()
                {
                    continue;
                }
                let breaker = breakers.entry(group.name.clone()).or_default();
                let verdict = if row.not_before > now() {
                    Verdict::Wait(row.not_before)
                } else {
                    breaker.judge(&row, now())
                };
                match verdict {
                    Verdict::Wait(until) => wake.push(until),
                    Verdict::Hush { notice } => self.hush(desired.clone(), row, notice).await,
                    Verdict::Go => {
                        let turn = Arc::new(Turn {
                            id: random_id(),
                            job: row.id,
                            chat: row.message.chat.clone(),
                            deadline: Instant::now() + group.turn_timeout,
                            over: Default::default(),
                            earlier: Default::default(),
                        });
                        lock(&self.turns).insert(group.name.clone(), turn.clone());
                        running.spawn(self.clone().take_turn(
                            desired.clone(),
                            group.clone(),
                            turn,
                            row,
                        ));
                    }
                }
            }
            wake.extend(self.evict(&desired));
            drop(desired);
            tokio::select! {
                Some(Ok((row, replied))) = running.join_next() => {
                    lock(&self.turns).remove(&row.message.group);
                    if let Some(replied) = replied {
                        breakers.entry(row.message.group.clone()).or_default().replied(&row, replied);
                    }
                }
                _ = inbox.changed() => {}
                _ = current.changed() => {}
                () = sleep_until(wake.into_iter().min()) => {}
                () = stop.cancelled() => {}
            }
        }
        running.join_all().await;
    }

    /// Ends idle sandboxes that are stale, expired or in the way. Returns when the next one expires.
    fn evict(&self, desired: &Desired) -> Option<i64> {
        let (turns, mut warm, settings) = (
            lock(&self.turns),
            lock(&self.warm),
            &desired.settings.sandbox,
        );
        let idle = warm.iter().filter(|(group, _)| !turns.contains_key(*group));
        let mut idle: Vec<_> = idle
            .map(|(group, warm)| {
                (
                    lock(&warm.last_used).elapsed(),
                    group.clone(),
                    warm.suits(desired),
                )
            })
            .collect();
        idle.sort();
        let mut room = (settings.max_running as usize).saturating_sub(turns.len());
        let mut next = None;
        for (unused, group, suits) in idle {
            if suits && room > 0 && unused < settings.idle.0 {
                room -= 1;
                next = Some(now() + 1 + millis(settings.idle.0 - unused));
            } else if let Some(evicted) = warm.remove(&group) {
                evicted.end();
            }
        }
        next
    }

    async fn hush(&self, desired: Arc<Desired>, row: Stored, notice: bool) {
        if notice {
            self.store.audit(
                &row.message.group,
                AuditKind::Refusal,
                &row.message.chat,
                "the breaker stopped an endless exchange",
            );
        }
        let text = "This exchange does not seem to end, so I will stay out of it for a minute. I keep what is said meanwhile.";
        self.store
            .run_with_retry(move |db| {
                if notice {
                    db.post(&desired.compose(
                        &row.message.chat,
                        text,
                        row.message.body.reply.as_deref(),
                    ))?;
                }
                db.keep_as_context(row.id)
            })
            .await;
    }
}
