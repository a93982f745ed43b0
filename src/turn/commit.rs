//! What the end of a turn commits: its reply, its conversation and what becomes of its messages.

use std::time::Duration;

use anyhow::Result;
use serde_json::value::RawValue;

use super::{
    batch::Batch,
    budget,
    reminder::{compose_for_run, with_late_mark},
    repeats,
    waiting::NO_MODEL_NOTICE,
};
use crate::{
    config::desired::{Desired, Group},
    domain::{
        event::{Event, TurnEnd, TurnOutcome},
        failure::Failure,
        message::Outgoing,
        names::describe_task,
        redact,
        text::clip,
        time::TimeExt,
    },
    memory::versions,
    policy::retry::{self, MAX_ATTEMPTS, RetryDecision, RetryHistory},
    store::{
        Db,
        inbox::{Deferral, Outcome},
    },
    wire::markup::visible,
};

/// Only the engine's last few notices are sent, and each is cut to a length.
const MAX_NOTICES: usize = 3;
const MAX_NOTICE_BYTES: usize = 500;

const BUDGET_NOTICE: &str =
    "My budget for today is spent. I keep your messages, and will answer them tomorrow.";
const NO_SANDBOX_NOTICE: &str = "I cannot start my sandbox, so I cannot answer yet. I keep \
                                 trying; `nonnaclaw status` says why.";

/// How a turn ended, before anything is done about it.
pub enum Ending {
    Answered {
        reply: String,
        notices: Vec<String>,
        conversation: Box<RawValue>,
    },
    /// There was nothing to do, for this reason.
    Passed(&'static str),
    /// The conversation is absent if the engine had not begun, or did not answer.
    Stopped {
        conversation: Option<Box<RawValue>>,
    },
    Failed(Failure),
}

pub struct Commit<'a> {
    pub db: &'a Db<'a>,
    /// The config as it is now.
    pub desired: &'a Desired,
    /// The group as it was when the turn began.
    pub group: &'a Group,
    pub batch: &'a Batch,
    /// The turn was told to start a new conversation.
    pub began_fresh: bool,
    pub models_are_paused: bool,
}

impl Commit<'_> {
    pub fn run(&self, ending: &Ending) -> Result<TurnEnd> {
        versions::note_files_of(self.db, self.desired, self.group)?;
        match ending {
            Ending::Answered {
                reply,
                notices,
                conversation,
            } => self.answered(reply, notices, conversation),
            Ending::Passed(reason) => {
                self.settle(Outcome::Passed, None)?;
                Ok(TurnEnd {
                    reason: Some(reason.to_string()),
                    ..TurnEnd::new(TurnOutcome::Passed)
                })
            }
            Ending::Stopped { conversation } => {
                if self.settle(Outcome::Stopped, None)?
                    && let Some(conversation) = conversation
                {
                    self.save_conversation(conversation)?;
                }
                Ok(TurnEnd::new(TurnOutcome::Stopped))
            }
            Ending::Failed(failure) => self.failed(failure),
        }
    }

    fn answered(
        &self,
        reply: &str,
        notices: &[String],
        conversation: &RawValue,
    ) -> Result<TurnEnd> {
        if !self.settle(Outcome::Answered, None)? {
            let reason = "a reload took its messages from this group, so its reply was not sent";
            return Ok(TurnEnd {
                reason: Some(reason.into()),
                ..TurnEnd::new(TurnOutcome::Passed)
            });
        }
        self.save_conversation(conversation)?;
        let mut end = TurnEnd::new(TurnOutcome::Answered);
        let reply = repeats::without_sent_texts(self.db, self.group, self.batch, reply)?;
        self.remember(&reply)?;
        let reply = with_late_mark(reply, self.batch.missed_time, &self.desired.settings.zone);
        let head = self.batch.head();
        let mut message = match self.batch.task() {
            Some(_) => compose_for_run(self.desired, head, &reply, self.batch.missed_time),
            None => self.compose(&reply),
        };
        message.is_unknown_to_model = self.batch.is_isolated();
        if self.db.post_reply(head.id, &message)? {
            end.reply = Some(reply);
        }
        for notice in &notices[notices.len().saturating_sub(MAX_NOTICES)..] {
            self.notify(clip(notice, MAX_NOTICE_BYTES), &mut end)?;
        }
        Ok(end)
    }

    fn remember(&self, reply: &str) -> Result<()> {
        let context = self.batch.context.iter();
        for row in context.filter(|row| self.batch.is_follow_up(row)) {
            self.db.remember_as_addressed(row.id)?;
        }
        let group = &self.group.name;
        let text = visible(reply);
        match self.batch.task() {
            Some(_) => self.db.remember_scheduled(group, self.batch.chat(), &text),
            None => self.db.remember_said(group, self.batch.chat(), &text),
        }
    }

    fn failed(&self, failure: &Failure) -> Result<TurnEnd> {
        let failure = self.real_cause(failure)?;
        let error = failure.to_string();
        let mut end = TurnEnd {
            reason: Some(error.clone()),
            ..TurnEnd::new(TurnOutcome::Failed)
        };
        let before = self.batch.head().deferral;
        let consequence = match retry::decide(&failure, self.history()) {
            RetryDecision::ReportToTerminal => {
                self.settle(Outcome::SetAside, Some(&error))?;
                "the terminal was shown the error".into()
            }
            RetryDecision::WaitForBudget => {
                self.wait_for_budget(&mut end)?;
                "its messages wait for the next day, or for a higher budget".into()
            }
            RetryDecision::WaitForModel => "its messages wait for a model".into(),
            RetryDecision::Wait { pause, tell_chat } => {
                if tell_chat {
                    let lacks_sandbox = matches!(failure, Failure::NoSandbox(_));
                    let notice = if lacks_sandbox {
                        NO_SANDBOX_NOTICE
                    } else {
                        NO_MODEL_NOTICE
                    };
                    self.notify(notice.into(), &mut end)?;
                }
                self.try_again(
                    pause,
                    Deferral {
                        chat_was_told: before.chat_was_told || tell_chat,
                        ..before
                    },
                )?
            }
            RetryDecision::Retry { pause } => self.try_again(
                pause,
                Deferral {
                    attempts: before.attempts + 1,
                    ..before
                },
            )?,
            RetryDecision::RetryAlone => {
                self.defer(Deferral {
                    not_before: None,
                    attempts: MAX_ATTEMPTS - 1,
                    ..before
                })?;
                "its oldest message is tried once more, alone".into()
            }
            RetryDecision::SetAside => {
                self.set_aside(&failure, &mut end)?;
                "its message was set aside".into()
            }
        };
        self.db.note_cause_of_wait(self.batch.head().id, &error)?;
        end.consequence = Some(consequence);
        Ok(end)
    }

    /// An engine that the model proxy refused reports that like any other failure.
    fn real_cause(&self, failure: &Failure) -> Result<Failure> {
        if matches!(
            failure,
            Failure::Temporary(_) | Failure::Permanent(_) | Failure::ModelUnavailable(_)
        ) && let Some(spent) =
            budget::spent_today(self.db, &self.desired.settings.zone, self.group)?
        {
            return Ok(Failure::OverBudget(spent));
        }
        Ok(failure.clone())
    }

    fn history(&self) -> RetryHistory {
        let head = self.batch.head();
        RetryHistory {
            attempts: head.deferral.attempts,
            waited: self.db.now().elapsed_since(head.received),
            was_deferred: head.deferral.not_before.is_some(),
            chat_was_told: head.deferral.chat_was_told,
            in_batch: self.batch.rows.len() > 1
                || !self.batch.context.is_empty()
                || !self.batch.said.is_empty(),
            models_are_paused: self.models_are_paused,
            attended: head.is_attended(),
        }
    }

    fn wait_for_budget(&self, end: &mut TurnEnd) -> Result<()> {
        let zone = &self.desired.settings.zone;
        if self
            .db
            .mark_budget_notice(zone, &self.group.name, self.batch.chat())?
        {
            self.notify(BUDGET_NOTICE.into(), end)?;
        }
        let midnight = self
            .db
            .today(zone)
            .tomorrow()?
            .to_zoned_datetime(zone.clone())?
            .timestamp();
        // The reload that ends all waits may have come during this turn.
        let group_now = self.desired.groups.get(&self.group.name);
        let was_raised = group_now.is_some_and(|group| budget::was_raised(self.group, group));
        let not_before = if was_raised { None } else { Some(midnight) };
        self.defer(Deferral {
            not_before,
            ..self.batch.head().deferral
        })
    }

    /// Returns the consequence in words.
    fn try_again(&self, pause: Duration, deferral: Deferral) -> Result<String> {
        self.defer(Deferral {
            not_before: Some(self.db.now().plus(pause)),
            ..deferral
        })?;
        Ok(format!(
            "its messages are tried again in {:.1} s",
            pause.as_secs_f64()
        ))
    }

    fn set_aside(&self, failure: &Failure, end: &mut TurnEnd) -> Result<()> {
        let error = &*failure.to_string();
        let head = self.batch.head();
        let (what, last_error_told) = match self.batch.task() {
            Some(task) => (
                format!("run {}", describe_task(task)),
                self.db.error_of_previous_run(task, head.id)?,
            ),
            None => (
                "answer that message".into(),
                self.db.last_error_since(self.batch.chat(), head.received)?,
            ),
        };
        let earlier_events = self.db.earlier_events(&[head.id])?;
        let has_acted = earlier_events
            .iter()
            .any(|earlier| matches!(earlier.event, Event::Call(_)));
        let caution = if has_acted {
            " I had begun on it, so some of it may be done."
        } else {
            ""
        };
        // A provider's words are for the owner alone, but a gate is the schedule's own.
        let cause = if matches!(failure, Failure::Gate(_)) {
            format!(": {error}")
        } else {
            String::new()
        };
        let is_news = last_error_told.as_deref() != Some(error);
        if self.settle(Outcome::SetAside, Some(error))? && is_news {
            let notice = format!(
                "I could not {what}, and have set it aside{cause}.{caution} Send /retry to have me try again."
            );
            self.db.post(&self.compose(&notice).unknown_to_model())?;
            end.notices.push(notice);
        }
        Ok(())
    }

    /// Marks the batch's rows as handled. False if none of them waits in this group any more.
    fn settle(&self, outcome: Outcome, error: Option<&str>) -> Result<bool> {
        let mut settled_any = false;
        for row in &self.batch.rows {
            settled_any |= self.db.settle(row, outcome, error)?;
        }
        Ok(settled_any)
    }

    fn defer(&self, deferral: Deferral) -> Result<()> {
        self.db.defer(self.batch.head().id, deferral)
    }

    /// The conversation now holds the batch's context too, so that is marked as read.
    fn save_conversation(&self, conversation: &RawValue) -> Result<()> {
        self.batch.mark_context_read(self.db)?;
        if self.batch.is_isolated() {
            return Ok(());
        }
        self.db.save_conversation(
            &self.group.name,
            &redact::text(conversation.get()),
            self.began_fresh,
        )
    }

    fn compose(&self, text: &str) -> Outgoing {
        self.desired
            .compose(self.batch.chat(), text, self.batch.reply_to())
    }

    fn notify(&self, notice: String, end: &mut TurnEnd) -> Result<()> {
        self.db.post(&self.compose(&notice))?;
        end.notices.push(notice);
        Ok(())
    }
}
