//! The built-in engine. It asks the model, runs the tools that the model calls, and repeats.

mod ask;
mod calls;
mod chat_tag;
mod compact;
mod conversation;
mod diagnose;
pub mod erase;
mod fallback;
mod fit;
mod learnt;
mod made_calls;
mod message;
mod model;
mod picture;
mod prefix;
mod recovery;
mod save;
mod state;
mod steps;
mod summary;
mod tools;
mod view;

pub use self::{conversation::stored_transcript, model::streams};
use self::{fallback::FallbackChain, state::TurnState, steps::StepLoop, tools::Toolbox};
use super::{
    engine::{Engine, Failure, TurnContext, run_interruptibly},
    mcp, tool_notes,
};
use crate::wire::End;

/// The host stores its conversation.
#[derive(Default)]
pub struct Builtin {
    /// The last turn's toolbox is kept, because rewriting many schemas takes time.
    toolbox: Option<Toolbox>,
}

impl Engine for Builtin {
    async fn run_turn(&mut self, context: &mut TurnContext<'_>) -> Result<End, Failure> {
        let turn = context.turn;
        let cancellation = context.cancellation;
        let mut host_tools = Vec::new();
        let mut notes = Vec::new();
        if turn.model.tools || turn.models.iter().any(|model| model.tools) {
            let listing = mcp::list_tools(context.gateway, &turn.group);
            let Some(listed) = cancellation.run_until_cancelled(listing).await else {
                return Ok(End::Cancelled { conversation: None });
            };
            host_tools = listed?;
            notes = tool_notes::sections(turn, &host_tools);
        }
        self.toolbox
            .take_if(|toolbox| !toolbox.is_made_from(turn.web, &host_tools));
        let toolbox = self
            .toolbox
            .get_or_insert_with(|| Toolbox::new(turn.web, host_tools));
        let mut models = FallbackChain::new(&turn.models, turn.in_outage);
        let saving = save::before_new_conversation(toolbox, &notes, &mut models, context);
        if cancellation.run_until_cancelled(saving).await.is_none() {
            return Ok(End::Cancelled { conversation: None });
        }
        let mut state = TurnState::resume(turn, toolbox, notes, models);
        let reading = state.add_prompt(&mut context.reporter);
        if cancellation.run_until_cancelled(reading).await.is_none() {
            return Ok(End::Cancelled { conversation: None });
        }

        let mut steps = StepLoop::new(&mut state);
        let interruption =
            match run_interruptibly(cancellation, context.deadline, steps.run(context)).await {
                Ok(finished) => finished?,
                Err(interruption) => Some(interruption),
            };
        if let Some(interruption) = interruption {
            steps.close(interruption, &mut context.reporter).await;
        }

        let current = state.current_prefix();
        tools::count_own_edits_as_told(&mut state.conversation, &current);
        state.archive_removed(&mut context.reporter).await;
        state.save_pictures(&mut context.reporter).await;
        state.report_refused_tools(&mut context.reporter).await;
        let end = state
            .output
            .into_end(turn, &state.conversation, interruption)?;
        Ok(end)
    }
}
