//! What the end of a turn commits: its reply, its conversation and the fate of its rows, together.

use std::time::Duration;

use anyhow::Result;
use serde_json::value::RawValue;

use super::job::Job;
use crate::{
    config::desired::{Desired, Group},
    domain::{
        redact,
        text::{clip, without_internal},
        time::{millis, now},
    },
    policy::backoff,
    store::{Db, inbox::Outcome},
    wire::End,
};

/// A message is set aside when this many turns have failed on it.
pub const MAX_ATTEMPTS: u32 = 4;

const OVER_BUDGET: &str =
    "the group's token budget for today is spent; raise `daily_tokens`, or wait until midnight";

pub enum Ending {
    Done {
        reply: String,
        notices: Vec<String>,
        conversation: Box<RawValue>,
    },
    /// There was nothing to do.
    Passed(&'static str),
    Stopped,
    /// The engine gave up, and is idle.
    Failed {
        reason: String,
        retry: bool,
    },
    /// The sandbox is dead, or not to be relied on.
    Broke(&'static str),
    /// These two are no fault of the message, so it waits however long they last.
    NoSandbox(String),
    OverBudget,
}

impl Ending {
    pub fn broke(report: Result<End, &'static str>) -> Self {
        Self::Broke(report.err().unwrap_or("the agent answered out of turn"))
    }

    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Failed { reason, .. } | Self::NoSandbox(reason) => Some(reason),
            Self::Broke(reason) => Some(reason),
            Self::OverBudget => Some(OVER_BUDGET),
            Self::Done { .. } | Self::Passed(_) | Self::Stopped => None,
        }
    }

    pub fn summary(&self) -> String {
        match self {
            Self::Passed(why) => format!("passed: {why}"),
            Self::Stopped => "stopped".into(),
            _ => self
                .error()
                .map_or("answered".into(), |error| format!("failed: {error}")),
        }
    }

    /// Returns whether the chat got a reply.
    pub fn commit(&self, db: &Db, desired: &Desired, group: &Group, job: &Job) -> Result<bool> {
        let (head, zone) = (job.head(), &desired.settings.zone);
        let newest = job.rows.last().unwrap_or(head);
        let say = |text: &str| {
            db.post(&desired.compose(
                &head.message.chat,
                text,
                newest.message.body.reply.as_deref(),
            ))
        };
        let settle = |outcome| {
            job.rows.iter().try_fold(false, |any, row| {
                db.settle(row, outcome).map(|settled| any || settled)
            })
        };
        // Someone at a terminal is waiting, and would rather hear the cause now.
        let attended = head.message.chat.is_terminal() && head.message.task.is_none();
        let spent = matches!(self, Self::OverBudget | Self::Failed { .. })
            && db.budget_spent(zone, &group.name, group.daily_tokens)?;
        let error = if spent {
            OVER_BUDGET
        } else {
            self.error().unwrap_or_default()
        };
        match self {
            Self::Done {
                reply,
                notices,
                conversation,
            } => {
                if !settle(Outcome::Answered)? {
                    return Ok(false);
                }
                if let Some(newest) = job.context.last() {
                    db.settle_context(newest)?;
                }
                if !head.message.body.isolated {
                    db.save_conversation(
                        &group.name,
                        &redact::text(conversation.get()),
                        job.fresh,
                    )?;
                }
                let replied = say(&without_internal(reply))?.is_some();
                for notice in &notices[notices.len().saturating_sub(3)..] {
                    say(&clip(notice, 500))?;
                }
                return Ok(replied);
            }
            Self::Passed(_) => settle(Outcome::Passed).map(drop)?,
            Self::Stopped => settle(Outcome::Stopped).map(drop)?,
            _ if attended && !(matches!(self, Self::Broke(_)) && head.attempts == 0) => {
                settle(Outcome::SetAside(error)).map(drop)?
            }
            _ if spent || matches!(self, Self::OverBudget) => {
                if db.warn_of_budget(zone, &group.name)? {
                    say(
                        "My budget for today is spent. I keep your messages, and will answer them tomorrow.",
                    )?;
                }
                let midnight = jiff::Timestamp::now()
                    .to_zoned_datetime(zone.clone())
                    .tomorrow()?
                    .start_of_day()?;
                // The budget may have been raised during this turn.
                let raised = desired
                    .groups
                    .get(&group.name)
                    .is_some_and(|now| now.daily_tokens > group.daily_tokens);
                let until = if raised {
                    0
                } else {
                    midnight.timestamp().as_millisecond()
                };
                db.defer(head.id, until, head.attempts, head.noticed)?;
            }
            Self::NoSandbox(_) => {
                // A runtime that is only restarting is not worth a word.
                let waited = now() - head.received;
                let notice = !head.noticed && head.not_before > 0 && waited > 2000;
                if notice {
                    say(
                        "I cannot start my sandbox, so I cannot answer yet. I keep trying; `nonnaclaw status` says why.",
                    )?;
                }
                db.defer(
                    head.id,
                    now() + (waited / 4).clamp(500, 60_000),
                    head.attempts,
                    head.noticed || notice,
                )?;
            }
            Self::Failed { retry: true, .. } | Self::Broke(_)
                if head.attempts + 1 < MAX_ATTEMPTS =>
            {
                let pause = backoff::after(2 * head.attempts + 1, Duration::from_secs(60));
                db.defer(
                    head.id,
                    now() + millis(pause),
                    head.attempts + 1,
                    head.noticed,
                )?;
            }
            // Alone, the first row may yet succeed, or else fail without taking the others along.
            _ if job.rows.len() > 1 => db.defer(head.id, 0, MAX_ATTEMPTS - 1, head.noticed)?,
            _ => {
                let what = match &head.message.task {
                    Some(task) => format!("run the schedule {task}"),
                    None => "answer that message".into(),
                };
                let repeated = db.failed_likewise(head, error)?;
                if settle(Outcome::SetAside(error))? && !repeated {
                    say(&format!(
                        "I could not {what}, and have set it aside: {error}"
                    ))?;
                }
            }
        }
        Ok(false)
    }
}
