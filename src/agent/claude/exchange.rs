//! Gives Claude Code a turn's prompt, and follows its work until it ends or has to be stopped.

use std::{
    collections::{HashSet, VecDeque},
    mem,
};

use serde_json::{Value, json};

use super::{
    events::{
        EventReporter, accepted_message_id, is_from_subagent, is_hook_callback, is_model_answer,
    },
    message::message_for,
    reply::ReplyBuilder,
    result::{Error, Outcome, parse_outcome},
    save,
    session::{GRACE_PERIOD, INTERRUPT_ID, Session},
};
use crate::{
    agent::{
        engine::{Interruption, TurnContext, run_interruptibly},
        output::{ANSWER_CUT_OFF, DraftTimer},
        reporter::Reporter,
    },
    wire::Steer,
};

/// How far a turn has come, in all of its processes.
#[derive(Default)]
pub struct Progress {
    /// What was taken from the steering queue.
    pub steers: Vec<TakenSteer>,
    /// How many of them have entered the conversation.
    accepted_steers: usize,
    pub has_compacted: bool,
    /// The ids of the model's answers, including those of subagents.
    steps: HashSet<String>,
}

pub struct TakenSteer {
    pub text: String,
    /// The text with its attachments, as Claude Code is sent it.
    content: Vec<Value>,
}

impl Progress {
    pub fn has_done_anything(&self) -> bool {
        !self.steps.is_empty() || self.accepted_steers > 0
    }
}

pub struct Exchange<'a> {
    session: &'a mut Session,
    reply: &'a mut ReplyBuilder,
    progress: &'a mut Progress,
    /// What the prompt tells the model of changes.
    changes: &'a str,
    events: EventReporter,
    draft_timer: DraftTimer,
    /// The prompt is a part of Claude Code's conversation.
    pub prompt_accepted: bool,
    /// The place in `progress.steers` of the first one that this process has not been sent.
    next_steer: usize,
    /// The main agent's last answer, if that was an error.
    api_error: Value,
    /// The ids of the messages that Claude Code has been sent and has not yet put in its
    /// conversation, oldest first. The prompt comes first, and all others are steers.
    waiting_messages: VecDeque<String>,
    /// Claude Code has begun to work on a message, and has not given its result.
    is_working: bool,
}

impl<'a> Exchange<'a> {
    pub fn new(
        session: &'a mut Session,
        reply: &'a mut ReplyBuilder,
        progress: &'a mut Progress,
        changes: &'a str,
    ) -> Self {
        Self {
            session,
            reply,
            next_steer: progress.accepted_steers,
            progress,
            changes,
            events: EventReporter::default(),
            draft_timer: DraftTimer::default(),
            prompt_accepted: false,
            api_error: Value::Null,
            waiting_messages: VecDeque::new(),
            is_working: false,
        }
    }

    pub async fn run(&mut self, prompt: &[Value], context: &mut TurnContext<'_>) -> Outcome {
        self.session.hold_calls(false);
        self.send(prompt);
        let cancellation = context.cancellation;
        let outcome = run_interruptibly(cancellation, context.deadline, self.follow(context))
            .await
            .unwrap_or_else(Outcome::Interrupted);
        if !matches!(outcome, Outcome::Answered) {
            self.stop(&mut context.reporter).await;
            self.reply.break_off();
        }
        match outcome {
            Outcome::CutOff => self.reply.output.notices.push(ANSWER_CUT_OFF.into()),
            Outcome::Failed(_) => context.reporter.draft(self.reply.output.reply()).await,
            Outcome::Answered | Outcome::Interrupted(_) => {}
        }
        outcome
    }

    fn send(&mut self, content: &[Value]) {
        let id = self.session.send_user_message(content);
        self.waiting_messages.push_back(id);
    }

    async fn follow(&mut self, context: &mut TurnContext<'_>) -> Outcome {
        loop {
            // Steers wait while Claude Code starts, since a start can fail and be tried again.
            while self.prompt_accepted
                && let Some(steer) = self.progress.steers.get(self.next_steer)
            {
                self.session.hold_calls(true);
                self.send(&steer.content.clone());
                self.next_steer += 1;
            }
            let event = tokio::select! {
                biased;
                Some(steer) = context.steering.recv(), if self.prompt_accepted => {
                    self.take_steer(steer, &mut context.reporter).await;
                    continue;
                }
                () = self.draft_timer.wait() => {
                    context.reporter.draft(self.reply.draft()).await;
                    continue;
                }
                event = self.session.next_event() => event,
            };
            let Some(event) = event else {
                let reason = self.session.describe_exit().await;
                return Outcome::Failed(Error::of_program(reason, self.prompt_accepted));
            };
            self.observe(&event, &mut context.reporter).await;
            if is_hook_callback(&event) {
                self.prepare_for_compaction(&event, context).await;
            }

            if self.progress.steps.len() > context.turn.max_steps as usize {
                return Outcome::Interrupted(Interruption::OutOfSteps);
            }
            if event["type"] == "result" {
                let outcome = parse_outcome(&event, &self.api_error, self.prompt_accepted);
                if !matches!(outcome, Outcome::Answered) {
                    return outcome;
                }
                self.reply.end_answer(context.turn);
                // If a steer came too late for this answer, Claude Code now goes on with it.
                if self.waiting_messages.is_empty() {
                    return outcome;
                }
            }
        }
    }

    async fn prepare_for_compaction(&mut self, callback: &Value, context: &mut TurnContext<'_>) {
        let session = &mut *self.session;
        let is_for_subagent = !callback["request"]["input"]["agent_id"].is_null();
        if !is_for_subagent && !mem::replace(&mut session.has_offered_saving, true) {
            // The turn's update comes with its prompt, which the copy lacks until the first step.
            let has_prompt = self.progress.has_done_anything();
            let changes = if has_prompt { "" } else { self.changes };
            // If the model is unavailable, the compaction finds that too, and the turn deals with it.
            let _ = save::offer(&session.settings, &session.position, changes, context).await;
        }
        session.answer_hook(callback, &json!({}));
    }

    async fn take_steer(&mut self, Steer { text, files }: Steer, reporter: &mut Reporter<'_>) {
        // Its attachments may take a while to read.
        self.session.hold_calls(true);
        let model = &self.session.settings.model;
        let content = message_for(model, text.clone(), &files, reporter).await;
        self.progress.steers.push(TakenSteer { text, content });
    }

    /// Keeps track of what Claude Code does, and reports it.
    async fn observe(&mut self, event: &Value, reporter: &mut Reporter<'_>) {
        if let Some(id) = accepted_message_id(event) {
            self.accept_messages_up_to(id, reporter).await;
        }
        if event["type"] == "system" && event["subtype"] == "init" {
            self.is_working = true;
            if !self.prompt_accepted {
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
        if event["type"] == "assistant" && !is_from_subagent(event) {
            self.api_error = if is_model_answer(event) {
                Value::Null
            } else {
                event.clone()
            };
        }
        if event["subtype"] == "compact_boundary" && !is_from_subagent(event) {
            self.progress.has_compacted = true;
            self.session.has_offered_saving = false;
        }
        self.reply.observe(event);
        if event["message"]["content"][0]["type"] == "tool_use" {
            // The text beside a call is shown before the call.
            reporter.draft(self.reply.draft()).await;
        } else if event["type"] == "stream_event" {
            self.draft_timer.note_change();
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
        if self.prompt_accepted {
            self.progress.accepted_steers += 1;
            self.session.hold_calls(!self.waiting_messages.is_empty());
            reporter.steered().await;
        } else {
            self.prompt_accepted = true;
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
            if event["type"] == "control_response"
                && event["response"]["request_id"] == INTERRUPT_ID
            {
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
