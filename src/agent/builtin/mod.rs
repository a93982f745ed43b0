//! The built-in engine. It asks the model, runs the tools that the model calls, and repeats.

mod ask;
mod calls;
mod compact;
mod conversation;
mod model;
mod recovery;
mod state;
mod steps;
mod tools;
mod view;

pub use self::conversation::stored_transcript;
use self::{state::TurnState, steps::StepLoop, tools::Toolbox};
use super::{
    engine::{Engine, Failure, TurnContext, run_interruptibly},
    image, mcp,
};
use crate::wire::End;

/// It keeps nothing between turns, since the host stores its whole conversation.
pub struct Builtin;

impl Engine for Builtin {
    async fn run_turn(&mut self, context: &mut TurnContext<'_>) -> Result<End, Failure> {
        let turn = context.turn;
        let cancellation = context.cancellation;
        let mut state = TurnState::resume(turn);

        let mut host_tools = Vec::new();
        if state.has_tools() {
            let listing = mcp::list_tools(context.gateway, &turn.group);
            let Some(listed) = cancellation.run_until_cancelled(listing).await else {
                return Ok(End::Cancelled { conversation: None });
            };
            host_tools = listed?;
        }
        let toolbox = Toolbox::new(turn.web, host_tools);
        state.tool_tokens = toolbox.estimated_tokens();
        state.add_prompt();
        if !turn.model.images && !turn.images.is_empty() {
            context.reporter.note(image::NOT_SHOWN_NOTE).await;
        }

        let mut steps = StepLoop::new(&mut state, &toolbox);
        let interruption =
            match run_interruptibly(cancellation, context.deadline, steps.run(context)).await {
                Ok(finished) => finished?,
                Err(interruption) => Some(interruption),
            };
        if let Some(interruption) = interruption {
            steps.close(interruption, &mut context.reporter).await;
        }

        state.archive_removed(&mut context.reporter).await;
        let end = state
            .output
            .into_end(turn, &state.conversation, interruption)?;
        Ok(end)
    }
}
