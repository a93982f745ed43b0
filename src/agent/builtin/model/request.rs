//! A request to a model and its reply, in a form that is the same for every API.

use crate::{
    agent::{
        builtin::conversation::{Answer, Learnt, Message},
        mcp::Tool,
    },
    wire::Model,
};

pub struct Request<'a> {
    pub model: &'a Model,
    pub learnt: &'a Learnt,
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [Tool],
}

pub struct Reply {
    /// What the conversation keeps.
    pub answer: Answer,
    pub stop_reason: StopReason,
    /// What happened at the provider, in order. It includes the text of `answer`.
    pub activity: Vec<Activity>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StopReason {
    Finished,
    /// The answer reached its length limit.
    Length,
    Declined,
    /// The provider paused its own tool use, and goes on when it is asked again.
    Paused,
}

pub enum Activity {
    /// The model wrote this. It is never its reasoning.
    Text(String),
    /// The model asked for a search that the provider runs itself.
    Search { id: String, arguments: String },
    /// This can come in a later reply than its search.
    SearchResult {
        id: String,
        output: String,
        failed: bool,
    },
}
