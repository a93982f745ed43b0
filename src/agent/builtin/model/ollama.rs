//! Ollama's own chat API. Unlike its OpenAI endpoint, it lets a request set the context size, and
//! refuse a prompt that is too long. By default Ollama silently drops the start of such a prompt.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    chat::{Tool, id_or_new},
    request::{Decoder, Reply, Request, StopReason},
};
use crate::{
    agent::builtin::message::{Answer, Call, Message, PlainReasoning},
    wire::{Effort, fault::Fault},
};

#[derive(Serialize)]
pub struct Body<'a> {
    model: &'a str,
    stream: bool,
    truncate: bool,
    shift: bool,
    options: Options,
    #[serde(skip_serializing_if = "Option::is_none")]
    think: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<ChatMessage<'a>>,
}

#[derive(Serialize)]
struct Options {
    num_ctx: u32,
    num_predict: Option<u32>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum ChatMessage<'a> {
    System {
        content: &'a str,
    },
    User {
        content: &'a str,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        images: Vec<&'a str>,
    },
    Assistant {
        content: &'a str,
        #[serde(flatten)]
        thinking: Option<&'a PlainReasoning>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<ToolCall>,
    },
    Tool {
        tool_name: &'a str,
        tool_call_id: &'a str,
        content: &'a str,
    },
}

#[derive(Serialize, Deserialize)]
struct ToolCall {
    #[serde(default)]
    id: String,
    function: Function,
}

#[derive(Serialize, Deserialize)]
struct Function {
    name: String,
    arguments: Option<Value>,
}

impl<'a> Body<'a> {
    /// `messages` are those of the request, in an order that every chat template takes.
    pub fn new(request: &'a Request, messages: &'a [Message]) -> Self {
        let system = ChatMessage::System {
            content: &request.system,
        };
        Self {
            model: &request.model.name,
            stream: request.streams(),
            truncate: false,
            shift: false,
            options: Options {
                num_ctx: request.model.context_tokens,
                num_predict: request.max_output_tokens,
            },
            think: request.model.effort.map(think),
            tools: request.tools.iter().map(Tool::from).collect(),
            messages: [system]
                .into_iter()
                .chain(messages.iter().flat_map(chat_messages))
                .collect(),
        }
    }
}

fn think(effort: Effort) -> Value {
    match effort {
        Effort::None => false.into(),
        level => level.to_string().into(),
    }
}

fn chat_messages(message: &Message) -> Vec<ChatMessage<'_>> {
    match message {
        Message::User(content) | Message::Steer(content) => vec![ChatMessage::User {
            content: &content.text,
            images: content
                .images
                .iter()
                .map(|picture| &*picture.image.base64)
                .collect(),
        }],
        Message::Assistant(answer) => vec![ChatMessage::Assistant {
            content: &answer.text,
            thinking: answer.reasoning.as_ref(),
            tool_calls: answer.calls.iter().map(tool_call).collect(),
        }],
        Message::Results { results } => {
            Vec::from_iter(results.iter().map(|result| ChatMessage::Tool {
                tool_name: &result.name,
                tool_call_id: &result.id,
                content: &result.content.text,
            }))
        }
    }
}

fn tool_call(call: &Call) -> ToolCall {
    ToolCall {
        id: call.id.clone(),
        function: Function {
            name: call.name.clone(),
            arguments: Some(call.arguments_as_object()),
        },
    }
}

#[derive(Deserialize)]
struct Chunk {
    #[serde(default)]
    message: Delta,
    #[serde(default)]
    done: bool,
    done_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: String,
    thinking: String,
    /// Each call comes whole.
    tool_calls: Vec<ToolCall>,
}

#[derive(Default)]
pub struct Stream {
    message: Delta,
    stop_reason: Option<StopReason>,
}

impl Decoder for Stream {
    fn read_event(&mut self, json: &str) -> serde_json::Result<()> {
        let chunk: Chunk = serde_json::from_str(json)?;
        self.message.content += &chunk.message.content;
        self.message.thinking += &chunk.message.thinking;
        self.message.tool_calls.extend(chunk.message.tool_calls);
        if chunk.done_reason.as_deref() == Some("length") {
            self.stop_reason = Some(StopReason::Length);
        } else if chunk.done || chunk.done_reason.is_some() {
            self.stop_reason = Some(StopReason::Finished);
        }
        Ok(())
    }

    fn read_whole(&mut self, json: &str) -> serde_json::Result<()> {
        self.read_event(json)
    }

    fn text(&self) -> &str {
        &self.message.content
    }

    fn is_finished(&self) -> bool {
        self.stop_reason.is_some()
    }

    fn into_reply(self, _view: String) -> Result<Reply, Fault> {
        let Delta {
            content,
            thinking,
            tool_calls,
        } = self.message;
        let calls = tool_calls.into_iter().map(|call| Call {
            id: id_or_new(call.id),
            name: call.function.name,
            arguments: call
                .function
                .arguments
                .unwrap_or_else(|| Call::parse_arguments("")),
            signature: None,
        });
        Ok(Reply {
            answer: Answer {
                text: content,
                calls: calls.collect(),
                reasoning: (!thinking.is_empty()).then_some(PlainReasoning::Thinking(thinking)),
                ..Answer::default()
            },
            stop_reason: self.stop_reason.unwrap_or_default(),
            ..Reply::default()
        })
    }
}
