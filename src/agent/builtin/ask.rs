//! Gets the model's next answer. It compacts a conversation that has grown too large, and gives up
//! whatever the model refuses.

use super::{
    compact,
    conversation::{Message, prompt_index, transcript},
    model::{self, Reply, Request},
    recovery::{Recovery, RefusedRequest},
    state::TurnState,
    tools::Toolbox,
    view,
};
use crate::{
    agent::engine::{Failure, TurnContext},
    wire::text::keep_ends,
};

const SUMMARY_INSTRUCTIONS: &str = "Summarise the conversation below for the assistant that will \
                                    continue it. Keep who said what, facts, decisions, open \
                                    requests, file names and what tools have already done. Be \
                                    brief. Do not answer it.";

const SUMMARY_HEADING: &str = "A summary of what came before, which is in conversations/:";

const MAX_SUMMARY_BYTES: usize = 16 << 10;

/// A low figure, so that the request for a summary fits whatever its text is.
const SAFE_BYTES_PER_TOKEN: usize = 2;

pub async fn ask_model(
    state: &mut TurnState<'_>,
    toolbox: &Toolbox,
    context: &mut TurnContext<'_>,
) -> Result<Reply, Failure> {
    let overhead = state.overhead_tokens();
    let request_tokens = compact::request_tokens(&state.conversation.messages, overhead);
    if request_tokens > overhead + state.max_message_tokens() {
        compact_conversation(state, context).await;
    }

    // Each recovery gives up something that cannot be given up again, so this loop ends.
    loop {
        context.reporter.instructions(&state.system_prompt).await;
        let has_tools = state.has_tools();
        let messages = view::request_messages(&state.conversation, has_tools, state.shows_images);
        let request = Request {
            model: &state.turn.model,
            learnt: &state.conversation.learnt,
            system: &state.system_prompt,
            messages: &messages,
            tools: if has_tools { toolbox.offered() } else { &[] },
        };
        let error = match model::send(&request, context).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };

        let refused = RefusedRequest::describe(state, &messages);
        let Some(recovery) = Recovery::choose(&error, &refused) else {
            return Err(error.into());
        };
        recovery.apply(state, &error);
        let note = format!("{}, because {error}", recovery.description());
        context.reporter.note(&note).await;
    }
}

/// Replaces the older messages with a summary, or with their two ends if the model gives none.
async fn compact_conversation(state: &mut TurnState<'_>, context: &mut TurnContext<'_>) {
    let max_message_tokens = state.max_message_tokens();
    let max_summary_bytes = (state.max_message_bytes() / 6).min(MAX_SUMMARY_BYTES);
    let as_summary = |text: &str| {
        let text = keep_ends(text, max_summary_bytes);
        format!("{SUMMARY_HEADING}\n{text}")
    };

    let conversation = &mut state.conversation;
    // Our estimate is below the limit when it was the API's count that called for compaction.
    let estimate = conversation.messages.iter().map(Message::estimated_tokens);
    let tokens_to_keep = max_message_tokens.min(estimate.sum()) / 3;
    let removed = compact::remove_oldest(&mut conversation.messages, tokens_to_keep);
    let removed = transcript(&removed);
    conversation.forget_native_before(prompt_index(&conversation.messages));
    if removed.is_empty() {
        return;
    }
    state.removed += &removed;

    // The two ends are put in first, because the turn may be interrupted while the model writes.
    let earlier = format!("{}\n\n{removed}", conversation.summary);
    conversation.summary = as_summary(&earlier);
    if let Some(summary) = ask_for_summary(&earlier, state, context).await {
        state.conversation.summary = as_summary(&summary);
    }
    let note = format!("Compacted the conversation. {}", state.conversation.summary);
    context.reporter.note(&note).await;
}

async fn ask_for_summary(
    text: &str,
    state: &TurnState<'_>,
    context: &mut TurnContext<'_>,
) -> Option<String> {
    let text = keep_ends(text, state.max_request_tokens() * SAFE_BYTES_PER_TOKEN);
    let request = Request {
        model: &state.turn.model,
        learnt: &state.conversation.learnt,
        system: SUMMARY_INSTRUCTIONS,
        messages: &[Message::User(text.into())],
        tools: &[],
    };
    match model::send(&request, context).await {
        Ok(reply) if reply.answer.text.trim().is_empty() => None,
        Ok(reply) => Some(reply.answer.text),
        Err(error) => {
            let note = format!("Got no summary of the conversation, because {error}");
            context.reporter.note(&note).await;
            None
        }
    }
}
