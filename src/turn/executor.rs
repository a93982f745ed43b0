//! Runs one turn in its group's sandbox: first the schedule's gate, if there is one, then the
//! engine.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use serde_json::value::RawValue;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, sleep_until},
};

use super::{
    active::Steering, assignment::Assignment, availability::Availability, batch::Batch,
    commit::Ending, prompt, reports::ReportLog, system_prompt,
};
use crate::{
    config::desired::Model,
    domain::{event::Event, failure::Failure, redact, sync::lock, text::clip},
    policy::address::Network,
    sandbox::{blueprint::Blueprint, pool::Pool, running::Sandbox},
    store::{
        Store,
        inbox::{InboxRow, Kind},
    },
    wire::{self, Blame, End, Order, Report, Steer, Web},
};

/// The engine ends a turn at its deadline by itself. A sandbox that has not done so this much later
/// is removed.
const DEADLINE_GRACE: Duration = Duration::from_secs(10);

/// A sandbox that has not ended a turn this long after it was stopped is removed.
const STOP_GRACE: Duration = Duration::from_secs(5);

const MAX_GATE_OUTPUT: usize = 16 << 10;
const MAX_GATE_ERROR: usize = 200;
const MAX_FAILURE_REASON: usize = 400;

const OUT_OF_TURN: &str = "the agent answered out of turn";

/// Runs turns in sandboxes.
pub struct Executor {
    pool: Arc<Pool>,
    store: Store,
    availability: Arc<Availability>,
}

/// One turn that has its sandbox.
struct Execution<'a> {
    assignment: Assignment,
    sandbox: &'a Sandbox,
    store: &'a Store,
    availability: &'a Availability,
}

/// A message that the engine has been sent, and that the model has not read yet.
struct Unread {
    text: String,
    origin: Origin,
}

enum Origin {
    Chat(Vec<InboxRow>),
    /// Hears when the model has read it.
    Operator(oneshot::Sender<()>),
}

impl Executor {
    pub fn new(pool: Arc<Pool>, store: Store, availability: Arc<Availability>) -> Self {
        Self {
            pool,
            store,
            availability,
        }
    }

    pub async fn execute(self: Arc<Self>, assignment: Assignment) -> Ending {
        let Some(model) = assignment.group.model.clone() else {
            let reason = "this group has no model; add `[models.default]` to the config";
            return Ending::Failed(Failure::ModelUnavailable(reason.into()));
        };
        let lease = self.pool.lease(Blueprint::of_group(
            assignment.desired.clone(),
            assignment.group.clone(),
        ));
        let stop = assignment.turn.stop.clone();
        let sandbox = match stop.run_until_cancelled(lease.sandbox()).await {
            Some(Ok(sandbox)) => sandbox,
            Some(Err(error)) => return Ending::Failed(Failure::NoSandbox(format!("{error:#}"))),
            None => return Ending::Stopped { conversation: None },
        };
        let mut execution = Execution {
            assignment,
            sandbox: &sandbox,
            store: &self.store,
            availability: &self.availability,
        };
        let ending = execution.run(&model).await.unwrap_or_else(|ending| ending);
        if execution.assignment.group.is_demoted {
            // Once the turn is over, a program that it left running could call as an admin.
            sandbox.end();
            sandbox.removed().cancelled().await;
        }
        if let Ending::Failed(failure) = &ending {
            if matches!(failure, Failure::SandboxBroke(_)) {
                // The agent may still be at work.
                sandbox.end();
            }
            // A turn that was stopped must not be tried again.
            if stop.is_cancelled() {
                return Ending::Stopped { conversation: None };
            }
        }
        ending
    }
}

impl Execution<'_> {
    /// An error is an ending that came early.
    async fn run(&mut self, model: &Arc<Model>) -> Result<Ending, Ending> {
        let gate_output = match self.assignment.batch.head().message.body.gate.clone() {
            Some(command) => self.run_gate(command).await?,
            None => String::new(),
        };
        // What has come while the sandbox started needs no step of its own.
        let rows = self.take_arrivals().await;
        let batch = self.assignment.batch.with(&rows);
        lock(&self.assignment.turn.joined).extend(rows);
        let order = self.start_order(&batch, model, &gate_output)?;
        let prompt = Event::Prompt {
            text: order.prompt.clone(),
            images: prompt::images_among(&order.files),
            isolated: order.isolated,
        };
        // The model need not wait for this write.
        let recorded = self.assignment.turn.recorder.record(prompt);
        let (end, ()) = tokio::join!(self.exchange(Order::Start(Box::new(order))), recorded);
        match end? {
            End::Done {
                reply,
                notices,
                conversation,
            } => Ok(Ending::Answered {
                reply,
                notices,
                conversation,
            }),
            End::Failed { reason, blame } => {
                let reason = clip(&redact::text(&reason), MAX_FAILURE_REASON);
                Ok(Ending::Failed(match blame {
                    Blame::Model => Failure::ModelUnavailable(reason),
                    Blame::Sandbox => Failure::NoSandbox(reason),
                    Blame::Messages => Failure::Permanent(reason),
                    Blame::Unknown => Failure::Temporary(reason),
                }))
            }
            End::Gate { .. } | End::Cancelled { .. } => Err(broke(OUT_OF_TURN)),
        }
    }

    /// Returns the gate's output, if the model is to be called.
    async fn run_gate(&mut self, command: String) -> Result<String, Ending> {
        let End::Gate { status, output } = self
            .exchange(Order::Gate {
                command: command.clone(),
            })
            .await?
        else {
            return Err(broke(OUT_OF_TURN));
        };
        let gate = Event::Gate {
            command,
            status,
            output: output.clone(),
        };
        self.assignment.turn.recorder.record(gate).await;
        let status = match status {
            Some(0) => return Ok(clip(&output, MAX_GATE_OUTPUT)),
            Some(1) => return Err(Ending::Passed("its gate found nothing to do")),
            Some(status) => format!("exit status {status}"),
            None => "no exit status".into(),
        };
        let output = clip(redact::text(&output).trim(), MAX_GATE_ERROR);
        Err(Ending::Failed(Failure::Gate(format!("{status}: {output}"))))
    }

    fn start_order(
        &mut self,
        batch: &Batch,
        model: &Arc<Model>,
        gate_output: &str,
    ) -> Result<wire::Turn, Ending> {
        let conversation = self.assignment.conversation.take();
        let Assignment {
            desired,
            group,
            turn,
            interruption,
            ..
        } = &self.assignment;
        let web = match group.network {
            Network::None => Web::None,
            Network::Hosts(_) => Web::Some,
            Network::Public => Web::Public,
        };
        let messages = prompt::messages(
            batch,
            gate_output,
            &desired.settings.zone,
            self.store.clock().now(),
        );
        let time_left = turn.deadline.saturating_duration_since(Instant::now());
        let first = desired.model_for(group, batch.task()).unwrap_or(model);
        let models = self.availability.in_order(first);
        if models.is_empty() {
            let error = self.availability.outage(first).map(|outage| outage.error);
            return Err(Ending::Failed(Failure::ModelUnavailable(
                error.unwrap_or_default(),
            )));
        }
        let for_sandbox = |model: &Arc<Model>| wire::Model {
            web_search: model.for_sandbox.web_search && web == Web::Public,
            ..model.for_sandbox.clone()
        };
        let has_tools = first
            .with_fallbacks()
            .chain([model])
            .any(|model| model.for_sandbox.tools);
        let mut system = system_prompt::sections(desired, group, batch.chat(), has_tools);
        for section in &mut system {
            section.text = redact::text(&section.text).into();
        }
        let mut left_out = prompt::left_out_file(batch, &desired.settings.zone);
        if let Some(file) = &mut left_out {
            file.text = redact::text(&file.text).into();
        }
        Ok(wire::Turn {
            left_out,
            scopes: system_prompt::scopes_with_tools(group),
            group: group.name.to_string(),
            engine: group.engine,
            model: for_sandbox(model),
            in_outage: self.availability.are_all_unavailable(first),
            models: models.into_iter().map(for_sandbox).collect(),
            system,
            prompt: redact::text(&(messages + &prompt::earlier_tries(interruption))).into(),
            files: prompt::files(&batch.all_in_order()),
            unindexed_files: self.assignment.unindexed_files.clone(),
            fresh: conversation
                .as_ref()
                .is_some_and(|conversation| conversation.fresh),
            conversation: conversation
                .and_then(|conversation| RawValue::from_string(conversation.json).ok()),
            isolated: batch.is_isolated(),
            scheduled: batch.task().is_some(),
            web,
            max_steps: group.max_steps,
            timeout_ms: time_left.as_millis().try_into().unwrap_or(u64::MAX),
        })
    }

    /// Gives the agent an order, and follows it to its end. A stop is returned as an early ending.
    async fn exchange(&mut self, order: Order) -> Result<End, Ending> {
        let stop = self.assignment.turn.stop.clone();
        if stop.is_cancelled() {
            return Err(Ending::Stopped { conversation: None });
        }
        let give_up_at = self.assignment.turn.deadline + DEADLINE_GRACE;
        let stop_is_ignored = async {
            stop.cancelled().await;
            sleep(STOP_GRACE).await;
        };
        let end = tokio::select! {
            end = self.follow(order) => end.ok_or(broke("the sandbox died"))?,
            () = sleep_until(give_up_at) => return Err(broke("the turn ran past its time limit")),
            () = stop_is_ignored => return Err(broke("the agent did not stop")),
        };
        match end {
            End::Cancelled { conversation } if stop.is_cancelled() => {
                Err(Ending::Stopped { conversation })
            }
            end => Ok(end),
        }
    }

    /// Records the agent's reports, and passes on a stop and any steering. `None` if the sandbox
    /// died.
    async fn follow(&mut self, order: Order) -> Option<End> {
        let turn = self.assignment.turn.clone();
        let takes_steering = matches!(order, Order::Start(_));
        let mut reports = self.sandbox.reports().await;
        let mut log = ReportLog::new(turn.clone(), self.store.clone());
        let mut unread: VecDeque<Unread> = VecDeque::new();
        let mut read_count = 0;
        let mut sent_cancel = false;
        self.sandbox.send(order).await;
        loop {
            let sent = (!unread.is_empty()).then_some(read_count + unread.len());
            turn.unread
                .send_if_modified(|known| std::mem::replace(known, sent) != sent);
            tokio::select! {
                // A flood of reports must not delay a stop or a correction. A request to catch up
                // is answered only when no report is waiting.
                biased;
                () = turn.stop.cancelled(), if !sent_cancel => {
                    self.sandbox.send(Order::Cancel).await;
                    sent_cancel = true;
                }
                () = self.assignment.arrivals.wait(), if takes_steering => {
                    unread.extend(self.send_arrivals().await);
                }
                report = reports.recv() => match report? {
                    Report::End(end) => return Some(end),
                    Report::Steered => {
                        if let Some(read) = unread.pop_front() {
                            read_count += 1;
                            self.confirm(read).await;
                        }
                    }
                    report => log.record(report).await,
                },
                Some(steering) = self.assignment.steering.recv(), if takes_steering => {
                    unread.push_back(self.send_correction(steering).await);
                }
                Some(request) = self.assignment.catch_up_requests.recv() => {
                    let _ = request.send(());
                }
            }
        }
    }

    /// Nothing more is given to a turn that is stopped, or whose conversation has been ended.
    async fn take_arrivals(&mut self) -> Vec<InboxRow> {
        let mut rows = self.assignment.arrivals.take().await;
        let turn = &self.assignment.turn;
        if turn.stop.is_cancelled() || turn.is_closed.load(Ordering::Relaxed) {
            rows.clear();
        }
        let to_answer = rows.iter().filter(|row| row.kind == Kind::Turn);
        let ids: Vec<_> = to_answer.map(|row| row.id).collect();
        if !ids.is_empty() {
            turn.recorder.add_messages(ids).await;
        }
        rows
    }

    async fn send_arrivals(&mut self) -> Option<Unread> {
        let rows = self.take_arrivals().await;
        if rows.is_empty() {
            return None;
        }
        let in_order = Vec::from_iter(&rows);
        let zone = &self.assignment.desired.settings.zone;
        let now = self.store.clock().now();
        let text = prompt::arrivals(&self.assignment.batch, &in_order, zone, now);
        let text = self.steer(&text, prompt::files(&in_order)).await;
        Some(Unread {
            text,
            origin: Origin::Chat(rows),
        })
    }

    async fn send_correction(&self, Steering { text, taken }: Steering) -> Unread {
        let zone = &self.assignment.desired.settings.zone;
        let text = prompt::correction(&redact::text(&text), zone, self.store.clock().now());
        let text = self.steer(&text, Vec::new()).await;
        Unread {
            text,
            origin: Origin::Operator(taken),
        }
    }

    /// Returns the text as it was sent.
    async fn steer(&self, text: &str, files: Vec<String>) -> String {
        let text = String::from(redact::text(text));
        let steer = Steer {
            text: text.clone(),
            files,
        };
        self.sandbox.send(Order::Steer(steer)).await;
        text
    }

    /// Records that the model has read a message. Only then does the turn's end settle a chat's
    /// message. One that it has not read gets a turn of its own.
    async fn confirm(&self, Unread { text, origin }: Unread) {
        let from_chat = matches!(origin, Origin::Chat(_));
        let recorder = &self.assignment.turn.recorder;
        recorder.record(Event::Steer { text, from_chat }).await;
        match origin {
            Origin::Chat(rows) => lock(&self.assignment.turn.joined).extend(rows),
            Origin::Operator(taken) => drop(taken.send(())),
        }
    }
}

fn broke(reason: &'static str) -> Ending {
    Ending::Failed(Failure::SandboxBroke(reason))
}
