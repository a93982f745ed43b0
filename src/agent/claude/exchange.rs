//! Gives Claude Code a turn's prompt, and follows its work until it ends or has to be stopped.

use std::collections::{HashSet, VecDeque};

use serde_json::Value;

use super::{
    events::{EventReporter, accepted_message_id, is_model_answer},
    result::{Outcome, parse_outcome},
    session::{GRACE_PERIOD, Session, user_content},
};
use crate::agent::{
    engine::{Failure, Interruption, TurnContext, run_interruptibly},
    json::string,
    output::TurnOutput,
    reporter::Reporter,
};

/// How far a turn has come.
#[derive(Default)]
pub struct Progress {
    /// The prompt is a part of Claude Code's conversation.
    pub prompt_accepted: bool,
    /// The texts that were taken from the steering queue.
    pub steers: Vec<String>,
    /// The ids of the model's answers, including those of subagents.
    steps: HashSet<String>,
}

impl Progress {
    pub fn has_done_anything(&self) -> bool {
        !self.steps.is_empty() || !self.steers.is_empty()
    }
}

pub struct Exchange<'a> {
    session: &'a mut Session,
    output: &'a mut TurnOutput,
    events: EventReporter,
    progress: Progress,
    /// The ids of the messages that Claude Code has been sent and has not yet put in its
    /// conversation, oldest first. The prompt comes first, and all others are steers.
    waiting_messages: VecDeque<String>,
    /// Claude Code has begun to work on a message, and has not given its result.
    is_working: bool,
}

impl<'a> Exchange<'a> {
    pub fn new(session: &'a mut Session, output: &'a mut TurnOutput) -> Self {
        Self {
            session,
            output,
            events: EventReporter::default(),
            progress: Progress::default(),
            waiting_messages: VecDeque::new(),
            is_working: false,
        }
    }

    pub fn into_progress(self) -> Progress {
        self.progress
    }

    pub async fn run(&mut self, prompt: &[Value], context: &mut TurnContext<'_>) -> Outcome {
        self.send(prompt);
        let cancellation = context.cancellation;
        let outcome = run_interruptibly(cancellation, context.deadline, self.follow(context))
            .await
            .unwrap_or_else(Outcome::Interrupted);
        if matches!(outcome, Outcome::Interrupted(_)) {
            self.stop(&mut context.reporter).await;
        }
        outcome
    }

    fn send(&mut self, content: &[Value]) {
        let id = self.session.send_user_message(content);
        self.waiting_messages.push_back(id);
    }

    async fn follow(&mut self, context: &mut TurnContext<'_>) -> Outcome {
        loop {
            // Steers stay in our queue while Claude Code starts, since a start can fail and be
            // tried again.
            let accepts_steers = self.progress.prompt_accepted;
            let event = tokio::select! {
                biased;
                Some(text) = context.steering.recv(), if accepts_steers => {
                    self.send(&user_content(&text, &[]));
                    self.progress.steers.push(text);
                    continue;
                }
                event = self.session.next_event() => event,
            };
            let Some(event) = event else {
                return Outcome::MaybeStale(Failure {
                    reason: self.session.describe_exit().await,
                    retry: true,
                });
            };
            self.observe(&event, &mut context.reporter).await;

            if self.progress.steps.len() > context.turn.max_steps as usize {
                return Outcome::Interrupted(Interruption::OutOfSteps);
            }
            if event["type"] == "result" {
                let outcome = parse_outcome(&event);
                if !matches!(outcome, Outcome::Answered) {
                    return outcome;
                }
                self.output.add(string(&event["result"]));
                // If a steer came too late for this answer, Claude Code now goes on with it.
                if self.waiting_messages.is_empty() {
                    return outcome;
                }
            }
        }
    }

    /// Keeps track of what Claude Code does, and reports it.
    async fn observe(&mut self, event: &Value, reporter: &mut Reporter<'_>) {
        if let Some(id) = accepted_message_id(event) {
            self.accept_messages_up_to(id, reporter).await;
        }
        if event["type"] == "system" && event["subtype"] == "init" {
            self.is_working = true;
            if !self.progress.prompt_accepted {
                self.accept_oldest_message(reporter).await;
            }
        }
        if event["type"] == "result" {
            self.is_working = false;
        }
        if is_model_answer(event) {
            let id = event["message"]["id"].to_string();
            self.progress.steps.insert(id);
        }
        self.events.report(event, reporter).await;
    }

    /// Claude Code takes messages in order, and may name only the last of several.
    async fn accept_messages_up_to(&mut self, id: &str, reporter: &mut Reporter<'_>) {
        while self.waiting_messages.iter().any(|waiting| waiting == id) {
            self.accept_oldest_message(reporter).await;
        }
    }

    async fn accept_oldest_message(&mut self, reporter: &mut Reporter<'_>) {
        self.waiting_messages.pop_front();
        self.is_working = true;
        if self.progress.prompt_accepted {
            reporter.steered().await;
        } else {
            self.progress.prompt_accepted = true;
        }
    }

    /// Ends the work in hand. Claude Code is asked before it is killed, so that it saves a
    /// conversation in which every call has a result.
    async fn stop(&mut self, reporter: &mut Reporter<'_>) {
        if !self.is_working && self.waiting_messages.is_empty() {
            return;
        }
        // Claude Code leaves behind a command that ignores SIGTERM. The commands are listed first,
        // because they can no longer be found once their parents have ended.
        let commands = self.session.running_commands();
        self.session.send_interrupt();
        let stopping = tokio::time::timeout(GRACE_PERIOD, self.wait_until_stopped(reporter));
        if stopping.await.is_err() {
            self.session.kill();
        }
        commands.kill();
    }

    async fn wait_until_stopped(&mut self, reporter: &mut Reporter<'_>) {
        let mut acknowledged = false;
        while !acknowledged || self.is_working {
            let Some(event) = self.session.next_event().await else {
                return;
            };
            self.observe(&event, reporter).await;
            if event["type"] == "control_response" {
                acknowledged = true;
                let drops_messages = event["response"]["response"]["cancelled"].is_array();
                if !drops_messages && !self.waiting_messages.is_empty() {
                    // An older Claude Code would go on with the messages that wait.
                    self.session.kill();
                }
            }
        }
    }
}
