//! Keeps a turn from repeating a call that a compaction has removed from the conversation. The
//! request stays in the conversation, and a summary may leave out what was done about it.

use std::collections::HashMap;

use super::{
    message::{Call, Message, finished_calls},
    tools::ToolOutput,
};
use crate::wire::{READ_FIRST, text::keep_ends};

const MAX_RESULT_BYTES: usize = 2000;

const NOT_REPEATED: &str = "[Not repeated: you made this call earlier in this turn, with this \
                            result. Call again only if it must be made anew.]";

/// The calls that a turn has sent to the host, by their tool and arguments.
#[derive(Default)]
pub struct MadeCalls(HashMap<(String, String), MadeCall>);

struct MadeCall {
    result: String,
    failed: bool,
}

impl MadeCalls {
    pub fn add(&mut self, call: &Call, output: &ToolOutput) {
        if !was_postponed(&output.content.text) {
            let made = MadeCall {
                result: keep_ends(&output.content.text, MAX_RESULT_BYTES),
                failed: output.failed,
            };
            self.0.insert(key_of(call), made);
        }
    }

    /// The result of the same call, if it was made and `messages` no longer show that. Once the
    /// model has been reminded, they do, and it may make the call again.
    pub fn reminder(&self, call: &Call, messages: &[Message]) -> Option<ToolOutput> {
        let made = self.0.get(&key_of(call))?;
        (!shows_result_of(call, messages)).then(|| ToolOutput {
            content: format!("{}\n{NOT_REPEATED}", made.result).into(),
            failed: made.failed,
        })
    }
}

fn key_of(call: &Call) -> (String, String) {
    let mut arguments = call.arguments.clone();
    arguments.sort_all_objects();
    (call.name.clone(), arguments.to_string())
}

fn was_postponed(result: &str) -> bool {
    result.contains(READ_FIRST)
}

/// Calls are compared by what they ask, since some servers give many the same id.
fn shows_result_of(wanted: &Call, messages: &[Message]) -> bool {
    finished_calls(messages).into_iter().any(|(call, result)| {
        let is_same = call.name == wanted.name && call.arguments == wanted.arguments;
        is_same && !was_postponed(&result.content.text)
    })
}
