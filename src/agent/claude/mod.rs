//! The Claude Code engine. It runs the user's own `claude` without a terminal, and keeps it running
//! between turns.
//!
//! Claude Code keeps and compacts the conversation itself, under `HOME`. The host stores only a
//! position in it, and its system prompt.

mod conversation;
mod events;
mod exchange;
mod launch;
mod message;
mod recovery;
mod refused_tools;
mod reply;
mod result;
mod save;
mod session;
mod state;

use self::{
    conversation::{Conversation, Position},
    exchange::Exchange,
    launch::LaunchSettings,
    recovery::Recovery,
    refused_tools::RefusedTools,
    result::Outcome,
    session::Session,
    state::TurnState,
};
use super::{
    archive,
    builtin::stored_transcript,
    engine::{Engine, Failure, Interruption, TurnContext, run_interruptibly},
    mcp, prompt,
    reporter::Reporter,
};
use crate::wire::End;

#[derive(Default)]
pub struct ClaudeCode {
    /// The process of the last turn that was not isolated.
    warm_session: Option<Session>,
    refused_tools: RefusedTools,
}

impl Engine for ClaudeCode {
    async fn run_turn(&mut self, context: &mut TurnContext<'_>) -> Result<End, Failure> {
        let turn = context.turn;
        let listing = mcp::list_tools(context.gateway, &turn.group);
        let Some(host_tools) = context.cancellation.run_until_cancelled(listing).await else {
            return Ok(End::Cancelled { conversation: None });
        };
        let mut state = TurnState::resume(turn, host_tools?)?;
        state.report_changes(&mut context.reporter).await;
        self.refused_tools.forget_changed(&state.host_tools);
        let cancellation = context.cancellation;
        let mut recovery = Recovery::default();
        let saving = self.save_before_new_conversation(&mut state, &mut recovery, context);
        if cancellation.run_until_cancelled(saving).await.is_none() {
            return Ok(End::Cancelled { conversation: None });
        }

        let ending = self.ask_until_answered(&mut state, recovery, context).await;
        self.refused_tools.report(&mut context.reporter).await;
        if turn.isolated {
            state.delete_saved_sessions();
        }
        let interruption = ending?;
        if interruption == Some(Interruption::Cancelled) && !state.is_prompt_kept {
            return Ok(End::Cancelled { conversation: None });
        }
        if interruption.is_some() {
            state.note_interruption();
        }
        if !turn.isolated {
            archive_turn(&mut state, &mut context.reporter).await;
        }
        let output = state.reply.output;
        Ok(output.into_end(turn, &state.conversation, interruption)?)
    }
}

impl ClaudeCode {
    /// Does nothing unless the user has asked for a new conversation.
    async fn save_before_new_conversation(
        &mut self,
        state: &mut TurnState<'_>,
        recovery: &mut Recovery,
        context: &mut TurnContext<'_>,
    ) {
        let turn = state.turn;
        let stored = turn.conversation.as_deref().filter(|_| turn.fresh);
        let Some(mut old) = stored.and_then(Conversation::parse) else {
            return;
        };
        if let Some(warm) = self.warm_session.take() {
            warm.close().await;
        }
        let changes = old.briefing.tell_changes(&state.sections);
        loop {
            let settings = LaunchSettings {
                system_prompt: prompt::system_prompt(&old.briefing.sections, state.model),
                ..state.launch_settings(&self.refused_tools)
            };
            let Err(fault) = save::offer(&settings, &old.position, &changes, context).await else {
                break;
            };
            // The fallback keeps the turn, so that the user does not wait twice for one model.
            let Ok(note) = recovery.fall_back(state, &fault) else {
                break;
            };
            context.reporter.note(&note).await;
        }
        state.renew_sections();
    }

    /// Each remedy is tried a limited number of times, and so is each model. So the loop ends.
    async fn ask_until_answered(
        &mut self,
        state: &mut TurnState<'_>,
        mut recovery: Recovery,
        context: &mut TurnContext<'_>,
    ) -> Result<Option<Interruption>, Failure> {
        loop {
            let settings = state.launch_settings(&self.refused_tools);
            let preparing = self.prepare_session(settings, &state.conversation.position);
            let Some(session) = context.cancellation.run_until_cancelled(preparing).await else {
                return Ok(Some(Interruption::Cancelled));
            };
            let mut session = session?;
            session.tell_after_compaction(&state.conversation.whole_update(&state.sections))?;
            let system_prompt = &session.settings.system_prompt;
            context.reporter.instructions(system_prompt).await;

            let message = state.next_message(&mut context.reporter).await;
            let mut exchange = Exchange::new(
                &mut session,
                &mut state.reply,
                &mut state.progress,
                &state.changes,
            );
            let outcome = exchange.run(&message, context).await;
            let was_accepted = exchange.prompt_accepted;
            state.note_session(&session);
            let interruption = match outcome {
                Outcome::Answered | Outcome::CutOff => None,
                Outcome::Interrupted(interruption) => Some(interruption),
                Outcome::Failed(error) => {
                    if was_accepted && state.progress.has_done_anything() {
                        state.keep_position(&session);
                    }
                    let refused_tools = &mut self.refused_tools;
                    let recovering = recovery.apply(error, session, state, refused_tools);
                    let cancellation = context.cancellation;
                    match run_interruptibly(cancellation, context.deadline, recovering).await {
                        Ok(note) => context.reporter.note(&note?).await,
                        Err(interruption) => return Ok(Some(interruption)),
                    }
                    continue;
                }
            };
            if was_accepted {
                state.keep_position(&session);
            }
            if !state.turn.isolated {
                self.warm_session = Some(session);
            }
            return Ok(interruption);
        }
    }

    /// The warm process if it fits, and otherwise a new one. An isolated turn leaves the warm one
    /// alone.
    async fn prepare_session(
        &mut self,
        settings: LaunchSettings,
        position: &Position,
    ) -> Result<Session, Failure> {
        if !settings.isolated
            && let Some(warm) = self.warm_session.take()
        {
            if warm.is_ready() && warm.settings == settings && warm.position == *position {
                return Ok(warm);
            }
            warm.close().await;
        }
        Session::start(settings, position)
    }
}

/// We do not see what Claude Code's compaction removes, so every turn is archived as it ends.
async fn archive_turn(state: &mut TurnState<'_>, reporter: &mut Reporter<'_>) {
    let stored = state.turn.conversation.as_deref();
    let of_other_engine = stored.filter(|stored| Conversation::parse(stored).is_none());
    let mut text = of_other_engine.map(stored_transcript).unwrap_or_default();
    let steers = state.progress.steers.iter().map(|steer| &steer.text);
    for said in std::iter::once(&state.turn.prompt).chain(steers) {
        text += &format!("## User\n{said}\n\n");
    }
    let output = &mut state.reply.output;
    text += &format!("## Assistant\n{}\n", output.reply());
    match archive::append(&text) {
        Ok(()) if of_other_engine.is_none() => {}
        Ok(()) => reporter.note(archive::ARCHIVED_NOTE).await,
        Err(error) => output.notices.push(error.to_string()),
    }
}
