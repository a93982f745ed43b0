//! A request to a model and its reply, in a form that is the same for every API.

use crate::{
    agent::builtin::{
        learnt::Learnt,
        message::{Answer, Message},
        prefix::OfferedTool,
    },
    wire::{Api, Model, cause::Cause, fault::Fault},
};

/// Anthropic's API needs a limit. Each of its models takes this one.
const ANTHROPIC_OUTPUT_TOKENS: u32 = 32_000;

pub struct Request {
    pub model: Model,
    pub learnt: Learnt,
    pub system: String,
    pub messages: Vec<Message>,
    pub tools: Vec<OfferedTool>,
    pub max_output_tokens: Option<u32>,
    /// Names the way in which this request shows the conversation. It is absent if no later request
    /// will extend this one.
    pub view: Option<String>,
}

impl Request {
    /// All that the model can write, as far as its context has room. `None` leaves it to the server.
    pub fn output_limit(model: &Model, input_tokens: usize) -> Option<u32> {
        let limit = model.max_output_tokens.or(match model.api {
            Api::Anthropic => Some(ANTHROPIC_OUTPUT_TOKENS),
            // Without a limit, some versions let a model write several contexts full.
            Api::Ollama => Some(model.context_tokens),
            Api::Openai | Api::OpenaiResponses => None,
        })?;
        let input_tokens = u32::try_from(input_tokens + input_tokens / 10).unwrap_or(u32::MAX);
        let room = model.context_tokens.saturating_sub(input_tokens);
        Some(limit.min(room.max(model.reserved_output_tokens())))
    }

    pub fn streams(&self) -> bool {
        !self.learnt.no_streaming
    }
}

#[derive(Default)]
pub struct Reply {
    /// What the conversation keeps.
    pub answer: Answer,
    pub stop_reason: StopReason,
    /// What the provider did by itself, in order.
    pub searches: Vec<Search>,
    pub had_unopened_reasoning: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum StopReason {
    #[default]
    Finished,
    /// The answer reached its length limit.
    Length,
    Declined,
    /// The provider paused its own tool use, and goes on when it is asked again.
    Paused,
}

pub enum Search {
    Began {
        id: String,
        arguments: String,
    },
    /// This can come in a later reply than its beginning.
    Ended {
        id: String,
        output: String,
        failed: bool,
    },
}

/// Builds a reply from what a server sends.
pub trait Decoder {
    fn read_event(&mut self, json: &str) -> serde_json::Result<()>;

    /// Reads a response that is not a stream.
    fn read_whole(&mut self, json: &str) -> serde_json::Result<()>;

    /// What the model has written so far, without the reasoning that the API sets apart.
    fn text(&self) -> &str;

    /// Whether the server has said that the answer is over.
    fn is_finished(&self) -> bool;

    /// `view` is that of the request.
    fn into_reply(self, view: String) -> Result<Reply, Fault>;
}

/// The fault of a server that gave up on an answer for this reason, and sent no error.
pub fn given_up(reason: &str) -> Fault {
    Fault::new(
        Cause::GarbledCall,
        format!("the model's server gave up on its answer: {reason}"),
    )
}
