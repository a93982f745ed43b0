//! Reads the `result` event, with which Claude Code ends its work on a message.

use hyper::HeaderMap;
use serde_json::{Value, json};

use crate::{
    agent::engine::{Failure, Interruption},
    wire::{
        Blame,
        cause::Cause,
        fault::{Fault, HOST_ERROR_TYPE},
        text::keep_ends,
    },
};

const MAX_ERROR_BYTES: usize = 600;

pub enum Outcome {
    Answered,
    /// The model reached its output limit each time that Claude Code asked it to go on.
    CutOff,
    Interrupted(Interruption),
    Failed(Error),
}

pub enum Error {
    /// A request to the model has failed.
    Model(Fault),
    /// Claude Code never took the message. The cause may be the position that it was to resume.
    NotStarted(Failure),
    /// Nothing that this turn could change would help.
    Final(Failure),
}

impl Error {
    /// An error of Claude Code itself.
    pub fn of_program(reason: String, has_started: bool) -> Self {
        let failure = Failure {
            reason,
            blame: Blame::Unknown,
        };
        if has_started {
            Self::Final(failure)
        } else {
            Self::NotStarted(failure)
        }
    }
}

/// `api_error` is the last event in which Claude Code presented an error as an answer.
pub fn parse_outcome(result: &Value, api_error: &Value, has_started: bool) -> Outcome {
    if result["subtype"] == "error_max_turns" {
        return Outcome::Interrupted(Interruption::OutOfSteps);
    }
    if result["is_error"] != true {
        return Outcome::Answered;
    }
    if api_error["error"] == "max_output_tokens" {
        return Outcome::CutOff;
    }

    let message = result["result"]
        .as_str()
        .or(result["errors"][0].as_str())
        .unwrap_or("it gave no reason");
    let message = keep_ends(message, MAX_ERROR_BYTES);
    let reason = format!("Claude Code failed: {message}");
    Outcome::Failed(if result["stop_reason"] == "refusal" {
        Error::Final(Failure {
            reason,
            blame: Blame::Messages,
        })
    } else if result["subtype"] == "error_during_execution" {
        Error::of_program(reason, has_started)
    } else {
        Error::Model(read_fault(result, api_error, &message))
    })
}

/// Claude Code passes on only parts of the server's error, so this puts them together again.
fn read_fault(result: &Value, api_error: &Value, own_words: &str) -> Fault {
    let server_words = api_error["api_error_params"]["server_message"].as_str();
    let error_type = &api_error["api_error_type"];
    let error = json!({"type": error_type, "message": server_words.unwrap_or(own_words)});
    let body = json!({"error": error}).to_string();

    let status = result["api_error_status"].as_u64();
    let Some(status) = status.and_then(|status| u16::try_from(status).ok()) else {
        let cause = Fault::from_event(&body).map_or(Cause::Busy, |fault| fault.cause);
        return Fault::new(cause, own_words);
    };
    let mut fault = Fault::from_response(status, &HeaderMap::new(), &body);
    // The header that marks a refusal by the proxy is not among those parts.
    if error_type == HOST_ERROR_TYPE {
        match status {
            413 => fault.cause = Cause::TooLong,
            400..500 => fault.cause = Cause::RefusedByHost,
            _ => {}
        }
    }
    fault
}
