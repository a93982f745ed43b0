//! Gathers what the main agent writes for the user from Claude Code's events.

use std::mem;

use serde_json::Value;

use super::events::{HOST_TOOL_PREFIX, is_from_subagent, is_model_answer};
use crate::{
    agent::{
        json::{items, string},
        output::{NO_ANSWER, TurnOutput},
    },
    wire::{SENDING_TOOLS, Turn},
};

#[derive(Default)]
pub struct ReplyBuilder {
    pub output: TurnOutput,
    /// The finished text blocks of the current step. It is not yet known whether they are the answer.
    step_text: String,
    /// The text block that is being written. Claude Code drops it if the stream breaks.
    unfinished: String,
    /// The id of the last step that made a call.
    calling_step: String,
    /// The ids of that step's calls that say something in a chat, and have not failed.
    sending_calls: Vec<String>,
}

impl ReplyBuilder {
    pub fn observe(&mut self, event: &Value) {
        if is_from_subagent(event) {
            return;
        }
        let message = &event["message"];
        if event["type"] == "stream_event" {
            self.observe_stream(&event["event"]);
        } else if is_model_answer(event) {
            for block in items(&message["content"]) {
                self.observe_block(block, string(&message["id"]));
            }
        } else if event["type"] == "user" {
            self.end_step();
            for block in items(&message["content"]) {
                if block["is_error"] == true {
                    self.sending_calls.retain(|id| block["tool_use_id"] != *id);
                }
            }
        }
    }

    fn observe_stream(&mut self, event: &Value) {
        if event["delta"]["type"] == "text_delta" {
            self.unfinished += string(&event["delta"]["text"]);
        } else if event["type"] == "message_start" || event["type"] == "message_stop" {
            self.unfinished.clear();
        }
    }

    fn observe_block(&mut self, block: &Value, step: &str) {
        if block["type"] == "text" {
            self.unfinished.clear();
            self.step_text += string(&block["text"]);
        } else if block["type"] == "tool_use" {
            self.end_step();
            if self.calling_step != step {
                self.calling_step = step.into();
                self.sending_calls.clear();
            }
            let host_tool = string(&block["name"]).strip_prefix(HOST_TOOL_PREFIX);
            if host_tool.is_some_and(|tool| SENDING_TOOLS.contains(&tool)) {
                self.sending_calls.push(string(&block["id"]).into());
            }
        }
    }

    /// Keeps the text of a step that was not the answer.
    fn end_step(&mut self) {
        self.output.add(&mem::take(&mut self.step_text));
    }

    /// Ends the step with which the model ended its work. If that step is empty, Claude Code has
    /// already asked a second time.
    pub fn end_answer(&mut self, turn: &Turn) {
        let answer = mem::take(&mut self.step_text);
        let has_just_sent = !mem::take(&mut self.sending_calls).is_empty();
        if answer.trim().is_empty() && !has_just_sent && !turn.scheduled {
            self.output.notices.push(NO_ANSWER.into());
        }
        self.output.add_answer(&answer, turn);
    }

    /// Ends the last step of a process that has failed or was stopped.
    pub fn break_off(&mut self) {
        self.unfinished.clear();
        self.end_step();
    }

    pub fn draft(&self) -> String {
        let text = format!("{}{}", self.step_text, self.unfinished);
        self.output.draft(&text)
    }
}
