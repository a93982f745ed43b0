//! The Claude Code engine. It runs the user's own `claude` without a terminal, and keeps it running
//! between turns.
//!
//! Claude Code keeps and compacts the conversation itself, under `HOME`. The host stores only a
//! position in it.

mod events;
mod exchange;
mod launch;
mod position;
mod result;
mod session;

use serde_json::Value;

use self::{
    exchange::Exchange,
    launch::LaunchSettings,
    position::Position,
    result::Outcome,
    session::{Session, user_content},
};
use super::{
    archive,
    builtin::stored_transcript,
    engine::{Engine, Failure, Interruption, TurnContext},
    gateway::Gateway,
    image, mcp,
    output::TurnOutput,
    reporter::Reporter,
};
use crate::wire::{End, Turn};

const STARTED_AFRESH: &str =
    "Claude Code could not go on with our conversation, so I started afresh.";

#[derive(Default)]
pub struct ClaudeCode {
    /// The process of the last turn that was not isolated.
    warm_session: Option<Session>,
}

impl Engine for ClaudeCode {
    async fn run_turn(&mut self, context: &mut TurnContext<'_>) -> Result<End, Failure> {
        let turn = context.turn;
        let stored_position = turn.conversation.as_deref().and_then(Position::parse);
        let other_engines_conversation = match (&turn.conversation, &stored_position) {
            (Some(stored), None) => stored_transcript(stored),
            _ => String::new(),
        };
        let mut resume_at =
            stored_position.filter(|position| !turn.fresh && !position.session.is_empty());
        let prompt = prompt_content(turn, &mut context.reporter).await;
        let mut output = TurnOutput::default();

        loop {
            let preparing = self.prepare_session(turn, context.gateway, resume_at.as_ref());
            let Some(session) = context.cancellation.run_until_cancelled(preparing).await else {
                return Ok(End::Cancelled { conversation: None });
            };
            let mut session = session?;
            let system_prompt = &session.settings.system_prompt;
            context.reporter.instructions(system_prompt).await;

            let mut exchange = Exchange::new(&mut session, &mut output);
            let outcome = exchange.run(&prompt, context).await;
            let progress = exchange.into_progress();
            let interruption = match outcome {
                Outcome::Answered => None,
                Outcome::Interrupted(Interruption::Cancelled) if !progress.prompt_accepted => {
                    return Ok(End::Cancelled { conversation: None });
                }
                Outcome::Interrupted(interruption) => Some(interruption),
                Outcome::Failed(failure) => return Err(failure),
                Outcome::MaybeStale(failure) => {
                    // It is safe to try again only if nothing would be done twice or be lost.
                    if resume_at.is_none() || progress.has_done_anything() {
                        return Err(failure);
                    }
                    let note = step_back(&mut resume_at, &mut output);
                    let note = format!("{note} {}", failure.reason);
                    context.reporter.note(&note).await;
                    continue;
                }
            };

            let position = session.position.clone();
            if !turn.isolated {
                // We do not see what its compaction removes, so every turn is archived as it ends.
                let this_turn = transcript(turn, &progress.steers, &output.reply());
                match archive::append(&format!("{other_engines_conversation}{this_turn}")) {
                    Ok(()) if other_engines_conversation.is_empty() => {}
                    Ok(()) => context.reporter.note(archive::ARCHIVED_NOTE).await,
                    Err(error) => output.notices.push(error.to_string()),
                }
                self.warm_session = Some(session);
            }
            return Ok(output.into_end(turn, &position, interruption)?);
        }
    }
}

impl ClaudeCode {
    /// The warm process if it fits, and otherwise a new one. An isolated turn leaves the warm one
    /// alone.
    async fn prepare_session(
        &mut self,
        turn: &Turn,
        gateway: &Gateway,
        resume_at: Option<&Position>,
    ) -> Result<Session, Failure> {
        let host_tools = mcp::list_tools(gateway, &turn.group).await?;
        let settings = LaunchSettings::new(turn, host_tools);
        if !turn.isolated
            && let Some(warm) = self.warm_session.take()
        {
            if warm.is_ready() && warm.settings == settings && Some(&warm.position) == resume_at {
                return Ok(warm);
            }
            warm.close().await;
        }
        Session::start(settings, resume_at)
    }
}

async fn prompt_content(turn: &Turn, reporter: &mut Reporter<'_>) -> Vec<Value> {
    let mut text = turn.prompt.clone();
    let mut images = Vec::new();
    if turn.model.images {
        images = image::read_attachments(&turn.images, &mut text);
    } else if !turn.images.is_empty() {
        reporter.note(image::NOT_SHOWN_NOTE).await;
    }
    user_content(&text, &images)
}

/// Gives up a part of a position that could not be resumed, and returns a note that says so.
fn step_back(resume_at: &mut Option<Position>, output: &mut TurnOutput) -> &'static str {
    // The last message may be all that is missing.
    if let Some(position) = resume_at
        && position.last_message.is_some()
    {
        position.last_message = None;
        return "Trying again from the end of the saved conversation.";
    }
    *resume_at = None;
    output.notices.push(STARTED_AFRESH.into());
    "Trying again with a new conversation."
}

fn transcript(turn: &Turn, steers: &[String], reply: &str) -> String {
    let mut text = String::new();
    for said in [&turn.prompt].into_iter().chain(steers) {
        text += &format!("## User\n{said}\n\n");
    }
    text + &format!("## Assistant\n{reply}\n")
}
