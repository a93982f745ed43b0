//! What to change after Claude Code has failed.
//!
//! Claude Code has by then made its own retries, left out refused reasoning, and tried to compact.
//! A conversation that it can resume is given up only after it was refused, a short request was
//! accepted, and it was refused again.

use super::{
    conversation::Position, launch::LaunchSettings, message::user_content,
    refused_tools::RefusedTools, result::Error, session::Session, state::TurnState,
};
use crate::{
    agent::engine::Failure,
    wire::{Blame, cause::Cause, fault::Fault},
};

const STARTED_AFRESH: &str =
    "Claude Code could not go on with our conversation, so I started afresh.";

const PROBE: &str = "Say OK.";

/// What has been tried in one turn.
#[derive(Default)]
pub struct Recovery {
    /// Why each model that was given up has failed.
    reasons: Vec<String>,
    /// The current model has answered a request without the conversation.
    has_passed_probe: bool,
}

impl Recovery {
    /// Prepares `state` for the next try, and returns a note that says how that differs.
    pub async fn apply(
        &mut self,
        error: Error,
        session: Session,
        state: &mut TurnState<'_>,
        refused_tools: &mut RefusedTools,
    ) -> Result<String, Failure> {
        let fault = match error {
            Error::Final(failure) => return Err(failure),
            Error::NotStarted(failure) => return step_back(state, failure),
            Error::Model(fault) => fault,
        };
        let is_work_lost = state.is_prompt_kept && !state.is_resumable;
        if fault.cause == Cause::RefusedByHost || is_work_lost {
            let blame = if fault.cause.is_outage() {
                Blame::Model
            } else {
                Blame::Unknown
            };
            return Err(self.failure(&fault, blame));
        }
        let left_out = refused_tools.learn(&fault, &session);
        session.close().await;
        if let Some(tool) = left_out {
            return Ok(format!(
                "Asking again without the tool {tool}, because {fault}"
            ));
        }
        let is_last_chance = fault.may_be_the_request && state.next_models.is_empty();
        if !may_lie_in_messages(fault.cause) && !is_last_chance {
            return self.fall_back(state, &fault);
        }

        if !self.has_passed_probe {
            if !accepts_probe(state.launch_settings(refused_tools)).await? {
                return self.fall_back(state, &fault);
            }
            self.has_passed_probe = true;
            return Ok(format!("Asking again, because {fault}"));
        }
        if is_last_chance {
            return Err(self.failure(&fault, Blame::Unknown));
        }
        // What a fallback refuses is not lost to the group's own model.
        if state.model.id != state.turn.model.id {
            return self.fall_back(state, &fault);
        }
        start_afresh(state, self.failure(&fault, Blame::Messages))
    }

    /// Turns to the next model, and fails if there is none.
    pub fn fall_back(
        &mut self,
        state: &mut TurnState<'_>,
        fault: &Fault,
    ) -> Result<String, Failure> {
        let failed = &state.model.id;
        let Some(next) = state.next_models.pop_front() else {
            return Err(self.failure(fault, Blame::Model));
        };
        self.reasons.push(format!("{failed}: {fault}"));
        self.has_passed_probe = false;
        state.model = next;
        Ok(format!(
            "Asking the model `{}` in place of `{failed}`, because {fault}",
            next.id
        ))
    }

    fn failure(&self, last_fault: &Fault, blame: Blame) -> Failure {
        let mut reason = format!("Claude Code failed: {last_fault}");
        if !self.reasons.is_empty() {
            reason += &format!(" (after {})", self.reasons.join("; "));
        }
        Failure { reason, blame }
    }
}

fn may_lie_in_messages(cause: Cause) -> bool {
    matches!(
        cause,
        Cause::TooLong
            | Cause::Reasoning
            | Cause::MissingReasoning
            | Cause::MissingSignature
            | Cause::NoImages
            | Cause::TooManyImages
            | Cause::BadImage
            | Cause::Unexplained
    )
}

/// Whether the model answers a short message that has the same system prompt and tools.
async fn accepts_probe(mut settings: LaunchSettings) -> Result<bool, Failure> {
    settings.is_resumable = false;
    let mut session = Session::start(settings, &Position::default())?;
    session.send_user_message(&user_content(PROBE, &[]));
    while let Some(event) = session.next_event().await {
        // The process is killed before it can run a call.
        if event["event"]["content_block"]["type"] == "tool_use" {
            return Ok(true);
        }
        if event["type"] == "result" {
            return Ok(event["is_error"] != true);
        }
    }
    Ok(false)
}

/// Gives up a part of a position that could not be resumed.
fn step_back(state: &mut TurnState<'_>, failure: Failure) -> Result<String, Failure> {
    // The last message may be all that is missing.
    if state.conversation.position.last_message.take().is_none() {
        return start_afresh(state, failure);
    }
    Ok(format!(
        "Trying again from the end of the saved conversation. {}",
        failure.reason
    ))
}

/// If the turn fails all the same, the host keeps the old conversation.
fn start_afresh(state: &mut TurnState<'_>, failure: Failure) -> Result<String, Failure> {
    // A new conversation would repeat what this turn has done.
    if !state.conversation.position.has_begun() || state.is_prompt_kept {
        return Err(failure);
    }
    state.start_afresh();
    state.reply.output.notices.push(STARTED_AFRESH.into());
    Ok(format!(
        "Trying again with a new conversation. {}",
        failure.reason
    ))
}
