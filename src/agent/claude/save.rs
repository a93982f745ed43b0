//! Lets the model save what should last. A second process takes a copy of the conversation, with
//! the same system prompt and tools, so the provider's cache is used, and nothing of it stays.

use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    conversation::Position,
    events::is_hook_callback,
    launch::{LaunchSettings, Purpose},
    message::user_content,
    result::{Error, Outcome, parse_outcome},
    session::{HOOKS_ID, Session},
};
use crate::{
    agent::{
        briefing::with_update,
        engine::TurnContext,
        json::string,
        reporter::Reporter,
        saving::{self, Action, Attempt, Unfinished},
    },
    wire::fault::Fault,
};

/// `settings` are those of the conversation's own process. `changes` are what the model has yet to
/// be told. This fails only if the model is unavailable.
pub async fn offer(
    settings: &LaunchSettings,
    position: &Position,
    changes: &str,
    context: &mut TurnContext<'_>,
) -> Result<(), Fault> {
    if settings.isolated || !settings.model.tools || position.last_message.is_none() {
        return Ok(());
    }
    let Some(attempt) = Attempt::begin(&position.last_message, context).await else {
        return Ok(());
    };
    let settings = LaunchSettings {
        purpose: Purpose::Saving,
        is_resumable: false,
        max_steps: saving::MAX_STEPS,
        ..settings.clone()
    };
    let request = with_update(changes, saving::REQUEST);
    let reporter = &mut context.reporter;
    let asking = ask(settings, position, &request, reporter);
    let outcome = timeout(attempt.time_limit, asking).await;
    let outcome = outcome.unwrap_or(Err(Unfinished::OutOfTime));
    attempt.end(outcome, reporter).await
}

/// The process is killed when this ends or is dropped.
async fn ask(
    settings: LaunchSettings,
    position: &Position,
    request: &str,
    reporter: &mut Reporter<'_>,
) -> Result<String, Unfinished> {
    let mut session =
        Session::start(settings, position).map_err(|failure| Unfinished::Failed(failure.reason))?;
    let mut last_answer = Value::Null;
    while let Some(event) = session.next_event().await {
        let response = &event["response"];
        if response["request_id"] == HOOKS_ID {
            // The model is asked only once it is certain that each call will wait for us.
            if response["subtype"] != "success" {
                return Err(Unfinished::Failed("Claude Code refused our hook".into()));
            }
            session.send_user_message(&user_content(request, &[]));
        } else if is_hook_callback(&event) {
            let decision = decide(&event["request"]["input"], reporter).await;
            session.answer_hook(&event, &decision);
        } else if event["type"] == "assistant" {
            last_answer = event;
        } else if event["type"] == "result" {
            return read_result(&event, &last_answer);
        }
    }
    Err(Unfinished::Failed(session.describe_exit().await))
}

/// The other tools are refused, and not left out, so that the request starts as the last one did.
async fn decide(call: &Value, reporter: &mut Reporter<'_>) -> Value {
    let tool = string(&call["tool_name"]);
    let arguments = &call["tool_input"];
    let action = match tool {
        "Glob" | "Grep" | "Read" => Action::Read,
        // Claude Code trims the path too.
        "Edit" | "Write" => Action::Write(string(&arguments["file_path"]).trim()),
        _ => Action::Other,
    };
    if saving::admit(action, tool, &arguments.to_string(), reporter).await {
        return json!({});
    }
    json!({"hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": saving::NOT_RUN,
    }})
}

fn read_result(result: &Value, last_answer: &Value) -> Result<String, Unfinished> {
    match parse_outcome(result, last_answer, true) {
        Outcome::Answered | Outcome::CutOff => Ok(string(&result["result"]).into()),
        Outcome::Interrupted(_) => Err(Unfinished::OutOfSteps),
        Outcome::Failed(Error::Model(fault)) => Err(Unfinished::ModelFailed(fault)),
        Outcome::Failed(Error::NotStarted(failure) | Error::Final(failure)) => {
            Err(Unfinished::Failed(failure.reason))
        }
    }
}
