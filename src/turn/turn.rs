//! One turn, from its rows to how it ended.

use std::{sync::Arc, time::Duration};

use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::{Event, Groups, Turn, conclude::Ending, job::Job, prompt, warm::Warm};
use crate::{
    config::desired::{Desired, Group},
    domain::{
        audit::AuditKind,
        redact,
        sync::lock,
        text::clip,
        time::{millis, now},
    },
    policy::address::Network,
    store::inbox::Stored,
    wire::{
        End, Order, Report, Web, {self},
    },
};

/// The engine ends a turn at its deadline by itself. One that has not by this much later is killed.
const GRACE: Duration = Duration::from_secs(10);

impl Groups {
    /// Returns `head`, and the time of the reply if there was one.
    pub(super) async fn take_turn(
        self: Arc<Self>,
        desired: Arc<Desired>,
        group: Arc<Group>,
        turn: Arc<Turn>,
        head: Stored,
    ) -> (Stored, Option<i64>) {
        let _over = turn.over.clone().drop_guard();
        let began = Instant::now();
        let gather = {
            let (desired, group, head) = (desired.clone(), group.clone(), head.clone());
            self.store
                .run_with_retry(move |db| Job::gather(db, &desired, &group, &head))
        };
        let mut job = gather.await;
        lock(&turn.earlier).clone_from(&job.earlier);
        let ending = turn
            .over
            .run_until_cancelled(self.attempt(&desired, &group, &turn, &mut job))
            .await
            .unwrap_or(Ending::Stopped);
        if let Some(warm) = lock(&self.warm).get(&group.name) {
            *lock(&warm.last_used) = Instant::now();
            // The agent may still be at work.
            if matches!(ending, Ending::Stopped | Ending::Broke(_)) {
                warm.end();
            }
        }

        let summary = ending.summary();
        if let Some(error) = ending.error() {
            tracing::warn!(
                group = &*group.name,
                turn = turn.id,
                error,
                "the turn failed"
            );
            lock(&self.errors).insert(group.name.clone(), error.into());
        } else {
            lock(&self.errors).remove(&group.name);
        }
        let detail = format!(
            "{summary} ({} in {} ms, turn {})",
            turn.chat,
            millis(began.elapsed()),
            turn.id
        );
        self.store.audit(
            &group.name,
            AuditKind::Turn,
            head.message.task.as_deref().unwrap_or(&turn.chat),
            &detail,
        );
        let (current, ended) = (self.current.clone(), now());
        let replied = self.store.run_with_retry(move |db| {
            let desired = current.borrow().desired.clone();
            ending.commit(db, &desired, &group, &job)
        });
        (head, replied.await.then_some(ended))
    }

    async fn attempt(
        self: &Arc<Self>,
        desired: &Arc<Desired>,
        group: &Arc<Group>,
        turn: &Turn,
        job: &mut Job,
    ) -> Ending {
        let Some(model) = &group.model else {
            return Ending::Failed {
                reason: "this group has no model; add `[models.default]` to the config".into(),
                retry: false,
            };
        };
        if job.withdrawn {
            return Ending::Passed("its task was withdrawn");
        }
        if job.over_budget {
            return Ending::OverBudget;
        }
        let warm = match self.sandbox(desired, group).await {
            Ok(warm) => warm,
            Err(error) => return Ending::NoSandbox(format!("cannot start the sandbox: {error:#}")),
        };
        let mut gate = String::new();
        if let Some(command) = job.head().message.body.gate.clone() {
            match self
                .order(&warm, group, turn, Order::Gate { command })
                .await
            {
                Ok(End::Gate {
                    status: Some(0),
                    output,
                }) => gate = clip(&output, 16 << 10),
                Ok(End::Gate {
                    status: Some(1), ..
                }) => return Ending::Passed("its gate found nothing to do"),
                Ok(End::Gate { status, output }) => {
                    let status = status.map_or("no exit status".into(), |status| {
                        format!("exit status {status}")
                    });
                    return Ending::Failed {
                        reason: format!(
                            "its gate failed with {status}: {}",
                            clip(output.trim(), 200)
                        ),
                        retry: false,
                    };
                }
                other => return Ending::broke(other),
            }
        }
        let web = match group.network {
            Network::None => Web::None,
            Network::Hosts(_) => Web::Some,
            Network::Public => Web::Public,
        };
        let order = wire::Turn {
            group: group.name.to_string(),
            engine: group.engine,
            model: wire::Model {
                web_search: model.shown.web_search && web == Web::Public,
                ..model.shown.clone()
            },
            system: redact::text(&prompt::system(desired, group, &turn.chat)).into(),
            prompt: redact::text(&prompt::prompt(job, &desired.settings.zone, now(), &gate)).into(),
            images: prompt::images(job),
            conversation: job
                .conversation
                .take()
                .and_then(|json| RawValue::from_string(json).ok()),
            fresh: job.fresh,
            isolated: job.head().message.body.isolated,
            web,
            max_steps: group.max_steps,
            timeout_ms: millis(turn.deadline.saturating_duration_since(Instant::now()))
                .unsigned_abs(),
        };
        match self
            .order(&warm, group, turn, Order::Start(Box::new(order)))
            .await
        {
            Ok(End::Done {
                reply,
                notices,
                conversation,
            }) => Ending::Done {
                reply,
                notices,
                conversation,
            },
            Ok(End::Failed { reason, retry }) => Ending::Failed {
                reason: clip(&redact::text(&reason), 400),
                retry,
            },
            other => Ending::broke(other),
        }
    }

    /// Gives an order and waits for the report that ends it.
    async fn order(
        &self,
        warm: &Warm,
        group: &Group,
        turn: &Turn,
        order: Order,
    ) -> Result<End, &'static str> {
        let mut reports = warm.reports.lock().await;
        let exchange = async {
            warm.orders.send(order).await.ok()?;
            loop {
                let (name, summary, local) = match reports.recv().await? {
                    Report::Call {
                        tool, arguments, ..
                    } => (clip(&tool, 200), clip(&arguments, 300), true),
                    Report::End(end) => return Some(end),
                    _ => continue,
                };
                let _ = self.events.send(Event::Tool {
                    chat: turn.chat.clone(),
                    name: name.clone(),
                    summary: summary.clone(),
                });
                if local {
                    self.store
                        .audit(&group.name, AuditKind::Tool, &name, &summary);
                    let job = turn.job;
                    let _ = self
                        .store
                        .run(move |db| db.journal_call(job, &name, &summary))
                        .await;
                }
            }
        };
        let report = timeout_at(turn.deadline + GRACE, exchange)
            .await
            .map_err(|_| "the turn ran past its time limit")?;
        report.ok_or("the sandbox died")
    }
}
