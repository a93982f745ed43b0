//! Reads the `result` event, with which Claude Code ends its work on a message.

use serde_json::Value;

use crate::{
    agent::engine::{Failure, Interruption},
    wire::text::keep_ends,
};

const MAX_ERROR_BYTES: usize = 600;

pub enum Outcome {
    Answered,
    Interrupted(Interruption),
    Failed(Failure),
    /// A failure whose cause may be the conversation that was resumed.
    MaybeStale(Failure),
}

pub fn parse_outcome(result: &Value) -> Outcome {
    if result["subtype"] == "error_max_turns" {
        return Outcome::Interrupted(Interruption::OutOfSteps);
    }
    if result["is_error"] != true {
        return Outcome::Answered;
    }

    let message = result["result"]
        .as_str()
        .or(result["errors"][0].as_str())
        .unwrap_or("it gave no reason");
    let http_status = result["api_error_status"].as_u64();
    let failure = Failure {
        reason: format!(
            "Claude Code failed: {}",
            keep_ends(message, MAX_ERROR_BYTES)
        ),
        retry: matches!(http_status, None | Some(408 | 409 | 429 | 500..)),
    };
    let may_be_stale = result["subtype"] == "error_during_execution"
        || matches!(http_status, Some(400 | 413))
        || message.contains("too long");
    if may_be_stale {
        Outcome::MaybeStale(failure)
    } else {
        Outcome::Failed(failure)
    }
}
