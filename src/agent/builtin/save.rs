//! Lets the model save what should last. The request extends a copy of the conversation, so the
//! provider's cache is used, and nothing of it stays.

use tokio::time::{sleep_until, timeout};

use super::{
    conversation::Conversation,
    fallback::FallbackChain,
    fit,
    message::{Call, Message, hide_pictures, transcript},
    model::{self, StopReason},
    tools::{Route, ToolOutput, Toolbox},
    view,
};
use crate::{
    agent::{
        briefing::with_update,
        engine::TurnContext,
        json::string,
        prompt,
        saving::{self, Action, Attempt, Unfinished},
    },
    wire::{Model, Section, fault::Fault},
};

/// The bounds of the size of one result. The upper one holds a whole memory file.
const MIN_RESULT_BYTES: usize = 400;
const MAX_RESULT_BYTES: usize = 48 << 10;

/// Does nothing unless the user has asked for a new conversation. The turn goes on with `models`,
/// so that the user does not wait twice for a model that is unavailable.
pub async fn before_new_conversation(
    toolbox: &Toolbox,
    tool_notes: &[Section],
    models: &mut FallbackChain,
    context: &mut TurnContext<'_>,
) {
    let turn = context.turn;
    let stored = turn.conversation.as_deref().filter(|_| turn.fresh);
    let Some(mut old) = stored.and_then(Conversation::parse) else {
        return;
    };
    if hide_pictures(&mut old.messages, |picture| picture.load().is_err()) > 0 {
        old.forget_bound_parts();
    }
    loop {
        let model = old.learnt(models.current()).apply(models.current());
        let sections = prompt::sections(turn, tool_notes);
        let Err(fault) = offer(old.clone(), &model, &sections, toolbox, context).await else {
            return;
        };
        // The fault may lie in the old conversation, so the user's message is tried in any case.
        let Ok(ready_at) = models.after_fault(fault, context.deadline) else {
            return;
        };
        sleep_until(ready_at).await;
    }
}

/// `sections` are those of the system prompt as it would be now. This fails only if the model is
/// unavailable.
pub async fn offer(
    mut copy: Conversation,
    model: &Model,
    sections: &[Section],
    toolbox: &Toolbox,
    context: &mut TurnContext<'_>,
) -> Result<(), Fault> {
    if context.turn.isolated || !model.tools || copy.prefix.tools.is_empty() {
        return Ok(());
    }
    let has_lost_updates = keep_start(&mut copy, model);
    if copy.messages.is_empty() {
        return Ok(());
    }
    let Some(attempt) = Attempt::begin(transcript(&copy.messages), context).await else {
        return Ok(());
    };
    // The model must know its files as they are, or it could write an older text over them.
    let briefing = &mut copy.prefix.briefing;
    if has_lost_updates {
        briefing.forget_changes();
    }
    let request = with_update(&briefing.tell_changes(sections), saving::REQUEST);
    copy.messages.push(Message::User(request.into()));

    let outcome = timeout(
        attempt.time_limit,
        take_steps(copy, model, toolbox, context),
    )
    .await;
    let outcome = outcome.unwrap_or(Err(Unfinished::OutOfTime));
    attempt.end(outcome, &mut context.reporter).await
}

/// Keeps the longest start of the conversation that `model` can read, and that ends with a whole
/// step. Returns whether an update went with the rest.
fn keep_start(conversation: &mut Conversation, model: &Model) -> bool {
    let mut has_lost_updates = false;
    while let Some(last) = conversation.messages.last() {
        let is_whole_step = match last {
            Message::User(_) | Message::Steer(_) => false,
            Message::Assistant(answer) => answer.calls.is_empty(),
            Message::Results { .. } => true,
        };
        if is_whole_step && fit::spare_bytes(conversation, model) > saving::REQUEST.len() {
            break;
        }
        has_lost_updates |= last.contents().iter().any(|it| !it.update.is_empty());
        conversation.messages.pop();
    }
    has_lost_updates
}

async fn take_steps(
    mut copy: Conversation,
    model: &Model,
    toolbox: &Toolbox,
    context: &mut TurnContext<'_>,
) -> Result<String, Unfinished> {
    for _ in 0..saving::MAX_STEPS {
        let reply = model::send(&view::request(&copy, model), context, None)
            .await
            .map_err(Unfinished::ModelFailed)?;
        if reply.stop_reason != StopReason::Finished {
            return Err(Unfinished::Failed("its answer was not whole".into()));
        }
        let calls = reply.answer.calls.clone();
        if calls.is_empty() {
            return Ok(reply.answer.text);
        }
        copy.add_answer_with_calls(reply.answer);
        for call in &calls {
            let room = fit::spare_bytes(&copy, model) / 2;
            let max_bytes = room.clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES);
            let output = run(call, toolbox, max_bytes, context).await;
            copy.add_result(call, output.content, output.failed);
        }
    }
    Err(Unfinished::OutOfSteps)
}

async fn run(
    call: &Call,
    toolbox: &Toolbox,
    max_bytes: usize,
    context: &mut TurnContext<'_>,
) -> ToolOutput {
    let action = match &*call.name {
        "read_file" => Action::Read,
        "write_file" | "edit_file" => Action::Write(string(&call.arguments["path"])),
        _ => Action::Other,
    };
    let arguments = call.arguments_as_written();
    let is_allowed = saving::admit(action, &call.name, &arguments, &mut context.reporter).await;
    match toolbox.route(&call.name) {
        Route::Local(tool) if is_allowed => tool
            .run(&call.arguments, max_bytes, context.cancellation)
            .await
            .unwrap_or_else(|error| ToolOutput::failure(format!("{error:#}"))),
        _ => ToolOutput::failure(saving::NOT_RUN),
    }
}
