//! Replaces the older part of a conversation that has grown too large with a summary.

use super::{
    fit::{self, Shortened},
    model,
    state::TurnState,
};
use crate::{
    agent::engine::TurnContext,
    wire::{fault::Fault, text::keep_ends},
};

const SUMMARY_INSTRUCTIONS: &str = "Summarise the conversation below for the assistant that will \
                                    continue it. Keep who said what, facts, decisions, open \
                                    requests, file names and what tools have already done. Be \
                                    brief. Do not answer it.";

/// A low figure, so that the request for a summary fits whatever its text is.
const SAFE_BYTES_PER_TOKEN: usize = 2;

/// The group's own model sets the size of the conversation. While a smaller one answers, compaction
/// waits, because that one could not read all that it is to summarise.
pub fn is_due(state: &TurnState<'_>) -> bool {
    let can_read_all = state.model().context_tokens >= state.own_model.context_tokens;
    can_read_all && !fit::fits(&state.conversation, &state.own_model)
}

/// It changes nothing if it fails, or if its future is dropped.
pub async fn compact(
    state: &mut TurnState<'_>,
    context: &mut TurnContext<'_>,
) -> Result<(), Fault> {
    let prefix = state.current_prefix();
    let mut shortened = Shortened::to_fit(&state.conversation, &state.own_model, &prefix);
    if shortened.removed.is_empty() {
        // A long update may be all that there is to remove.
        let mut contents = state
            .conversation
            .messages
            .iter()
            .flat_map(|message| message.contents());
        if contents.any(|content| !content.update.is_empty()) {
            state.replace_conversation(shortened);
        }
        return Ok(());
    }

    let max_bytes = fit::max_request_tokens(&state.model()) * SAFE_BYTES_PER_TOKEN;
    let request = state.side_request(
        SUMMARY_INSTRUCTIONS,
        &keep_ends(&shortened.earlier, max_bytes),
    );
    match model::send_unless_refused(&request, context).await? {
        Ok(reply) if reply.answer.text.trim().is_empty() => {}
        Ok(reply) => shortened.set_summary(&reply.answer.text),
        Err(refusal) => {
            let note = format!("Got no summary of the conversation, because {refusal}");
            context.reporter.note(&note).await;
        }
    }
    state.replace_conversation(shortened);
    let note = format!("Compacted the conversation. {}", state.conversation.summary);
    context.reporter.note(&note).await;
    Ok(())
}
