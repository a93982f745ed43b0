//! Replaces the older part of a conversation that has grown too large with a summary.

use super::{
    fit::{self, Shortened},
    save,
    state::TurnState,
    summary,
};
use crate::{agent::engine::TurnContext, wire::fault::Fault};

/// The group's own model sets the size of the conversation. While a smaller one answers, compaction
/// waits, because that one could not read all that it is to summarise.
pub fn is_due(state: &TurnState<'_>) -> bool {
    let can_read_all = state.model().context_tokens >= state.own_model.context_tokens;
    can_read_all && !fit::fits(&state.conversation, &state.own_model)
}

/// It leaves the conversation as it is if it fails, or if its future is dropped.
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

    shortened.set_summary(&summary::write(&shortened, state, context).await?);
    // This comes last, so that it is not repeated when the summary has to be asked for again.
    let copy = state.conversation.clone();
    let sections = &prefix.briefing.sections;
    // The summary is kept even if the model has just become unavailable.
    let _ = save::offer(copy, &state.model(), sections, state.toolbox, context).await;
    shortened.conversation.renew(state.current_prefix());
    state.replace_conversation(shortened);
    let note = format!("Compacted the conversation. {}", state.conversation.summary);
    context.reporter.note(&note).await;
    Ok(())
}
