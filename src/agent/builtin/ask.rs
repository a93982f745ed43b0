//! Gets the model's next answer. It compacts a conversation that has grown too large, adapts to
//! what a server refuses, and turns to a fallback while a model is unavailable.

use tokio::time::{Instant, sleep_until};

use super::{
    compact,
    diagnose::{Finding, diagnose, last_try},
    fit,
    message::Message,
    model::{self, Reply, Request, StopReason},
    recovery::{Recovery, Remedy},
    state::TurnState,
};
use crate::{
    agent::engine::{Failure, TurnContext},
    wire::{Blame, cause::Cause, fault::Fault},
};

pub async fn ask_model(
    state: &mut TurnState<'_>,
    context: &mut TurnContext<'_>,
) -> Result<Reply, Failure> {
    if fit::remove_old_pictures(&mut state.conversation.messages) {
        state.renew_prefix();
        context
            .reporter
            .note("Compacted the conversation, by leaving out its older images.")
            .await;
    }
    let mut recovery = Recovery::default();
    let mut has_compacted = false;
    // Each remedy is tried a limited number of times, and so is each model. So this loop ends.
    let reply = loop {
        let fault = match ask_once(state, context, &mut has_compacted).await {
            Ok(reply) if reply.stop_reason == StopReason::Length && raise_output_limit(state) => {
                context
                    .reporter
                    .note("Asking again with an output limit, because the server's own is too low.")
                    .await;
                continue;
            }
            Ok(reply) => break reply,
            Err(fault) => fault,
        };
        let finding = match recovery.apply(state, &fault) {
            Remedy::Applied(change) => Finding::Changed(change),
            Remedy::Diagnose => diagnose(state, context, &fault)
                .await
                .unwrap_or_else(Finding::ModelFailed),
            Remedy::WaitOrFallBack => Finding::ModelFailed(fault.clone()),
            Remedy::None => Finding::NoRemedy,
        };
        match finding {
            Finding::Answered(reply) => break *reply,
            Finding::Changed(change) => {
                context
                    .reporter
                    .note(&format!("Asking again {change}, because {fault}"))
                    .await;
            }
            Finding::ModelFailed(fault) => {
                let may_be_the_request = fault.may_be_the_request;
                match wait_or_fall_back(fault, state, context).await {
                    Ok(()) => {}
                    Err(failure) if may_be_the_request => {
                        break last_try(failure, state, context).await?;
                    }
                    Err(failure) => return Err(failure),
                }
            }
            Finding::NoRemedy => {
                return Err(Failure {
                    reason: fault.to_string(),
                    blame: if fault.cause == Cause::RefusedByHost {
                        Blame::Unknown
                    } else {
                        Blame::Messages
                    },
                });
            }
        }
    };
    state.models.note_answer();
    if reply.had_unopened_reasoning {
        state
            .conversation
            .learn(state.models.current())
            .has_unopened_reasoning = true;
    }
    Ok(reply)
}

/// Sets a limit if the request had none. Some servers have a default of a few thousand tokens.
fn raise_output_limit(state: &mut TurnState<'_>) -> bool {
    let model = state.model();
    if Request::output_limit(&model, 0).is_some() {
        return false;
    }
    state.conversation.learn(&model).max_output_tokens = Some(model.reserved_output_tokens());
    true
}

async fn ask_once(
    state: &mut TurnState<'_>,
    context: &mut TurnContext<'_>,
    has_compacted: &mut bool,
) -> Result<Reply, Fault> {
    // A paused answer cannot be continued after a compaction.
    let is_paused = matches!(
        state.conversation.messages.last(),
        Some(Message::Assistant(_))
    );
    if state.must_compact || (!*has_compacted && !is_paused && compact::is_due(state)) {
        compact::compact(state, context).await?;
        state.must_compact = false;
        *has_compacted = true;
    }
    let mut request = state.request(&state.conversation);
    if let Some(Message::Assistant(paused)) = request.messages.last()
        && paused.bound.is_none()
    {
        // Only the provider that paused an answer can continue it, and only in the same form.
        state.conversation.forget_bound_parts();
        state
            .conversation
            .messages
            .push(Message::Steer("Go on.".into()));
        request = state.request(&state.conversation);
    }
    context.reporter.instructions(&request.system).await;
    let reply = model::send(&request, context, Some(&state.output)).await;
    if reply.is_err() {
        context.reporter.draft(state.output.reply()).await;
    }
    reply
}

async fn wait_or_fall_back(
    fault: Fault,
    state: &mut TurnState<'_>,
    context: &mut TurnContext<'_>,
) -> Result<(), Failure> {
    let failed = state.models.current().id.clone();
    let reason = fault.to_string();
    let ready_at = state.models.after_fault(fault, context.deadline)?;
    let next = &state.models.current().id;
    let note = if *next == failed {
        let seconds = ready_at.duration_since(Instant::now()).as_secs_f64();
        format!("Asking again in {seconds:.1} s, because {reason}")
    } else {
        format!("Asking the model `{next}` in place of `{failed}`, because {reason}")
    };
    context.reporter.note(&note).await;
    sleep_until(ready_at).await;
    Ok(())
}
