//! A request in the form of Chat Completions.

use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use crate::{
    agent::{
        builtin::{
            message::{Answer, Content, Message, PlainReasoning},
            model::request::Request,
            prefix::OfferedTool,
        },
        exact,
    },
    wire::Effort,
};

/// Stands for reasoning that a server demands and that we do not have. An empty text is refused.
const NO_REASONING: &str = " ";

/// What Google documents for a call that its model did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
pub struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
    #[serde(flatten)]
    output_limit: Option<OutputLimit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<Effort>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<ChatMessage<'a>>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum OutputLimit {
    MaxTokens(u32),
    MaxCompletionTokens(u32),
}

/// It has the same form in Ollama's API.
#[derive(Serialize)]
#[serde(tag = "type", content = "function", rename_all = "snake_case")]
pub enum Tool<'a> {
    Function {
        name: &'a str,
        description: &'a str,
        parameters: &'a RawValue,
    },
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum ChatMessage<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Parts<'a>,
    },
    Assistant {
        content: &'a str,
        #[serde(flatten)]
        reasoning: Option<PlainReasoning>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_details: Option<&'a [Value]>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<ToolCall<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Parts<'a> {
    Text(&'a str),
    Several(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text { text: &'a str },
    ImageUrl { image_url: ImageUrl },
}

#[derive(Serialize)]
struct ImageUrl {
    url: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ToolCall<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: String,
}

/// What a server wants in every answer, also in those that its model did not write. Other servers
/// refuse these fields, so they are sent only where the model's name, a refusal or an earlier
/// answer calls for them.
struct Demands {
    reasoning: bool,
    signatures: bool,
}

impl<'a> From<&'a OfferedTool> for Tool<'a> {
    fn from(tool: &'a OfferedTool) -> Self {
        Self::Function {
            name: &tool.name,
            description: &tool.description,
            parameters: &tool.parameters,
        }
    }
}

impl<'a> Body<'a> {
    /// `messages` are those of the request, in an order that every server takes.
    pub fn new(request: &'a Request, messages: &'a [Message]) -> Self {
        let Request { model, learnt, .. } = request;
        let mut demands = Demands {
            reasoning: (learnt.needs_reasoning || model.name.starts_with("deepseek-"))
                && !learnt.takes_no_reasoning,
            signatures: learnt.needs_signatures
                || model
                    .name
                    .trim_start_matches("models/")
                    .starts_with("gemini-"),
        };
        let mut chat = vec![ChatMessage::System {
            content: &request.system,
        }];
        for message in messages {
            match message {
                Message::User(content) | Message::Steer(content) => chat.push(ChatMessage::User {
                    content: parts(content),
                }),
                Message::Assistant(answer) => chat.push(assistant_message(answer, &mut demands)),
                Message::Results { results } => {
                    chat.extend(results.iter().map(|result| ChatMessage::Tool {
                        tool_call_id: &result.id,
                        content: &result.content.text,
                    }))
                }
            }
        }
        let is_openai_model = model.name.starts_with("gpt-") && !model.name.starts_with("gpt-oss");
        let output_limit = if learnt.max_completion_tokens || is_openai_model {
            OutputLimit::MaxCompletionTokens
        } else {
            OutputLimit::MaxTokens
        };
        Self {
            model: &model.name,
            stream: request.streams(),
            stream_options: (request.streams() && model.needs_stream_options()).then_some(
                StreamOptions {
                    include_usage: true,
                },
            ),
            output_limit: request.max_output_tokens.map(output_limit),
            reasoning_effort: model.effort,
            tools: request.tools.iter().map(Tool::from).collect(),
            messages: chat,
        }
    }
}

fn assistant_message<'a>(answer: &'a Answer, demands: &mut Demands) -> ChatMessage<'a> {
    let is_signed = answer.calls.iter().any(|call| call.signature.is_some());
    demands.signatures |= is_signed;
    demands.reasoning |= matches!(answer.reasoning, Some(PlainReasoning::ReasoningContent(_)));

    let mut tool_calls = Vec::from_iter(answer.calls.iter().map(|call| ToolCall {
        id: &call.id,
        function: Function {
            name: &call.name,
            arguments: exact::to_string(&call.arguments_as_object()),
        },
        extra_content: call.signature.clone(),
    }));
    // Of several calls, only the first is signed.
    if let Some(first) = tool_calls.first_mut()
        && demands.signatures
        && !is_signed
    {
        first.extra_content = Some(json!({"google": {"thought_signature": NO_SIGNATURE}}));
    }
    let stand_in = demands
        .reasoning
        .then(|| PlainReasoning::ReasoningContent(NO_REASONING.into()));
    ChatMessage::Assistant {
        content: &answer.text,
        reasoning: answer.reasoning.clone().or(stand_in),
        reasoning_details: answer.bound_parts(),
        tool_calls,
    }
}

fn parts(content: &Content) -> Parts<'_> {
    let text = &content.text;
    if content.images.is_empty() {
        return Parts::Text(text);
    }
    let images = content.images.iter().map(|picture| Part::ImageUrl {
        image_url: ImageUrl {
            url: picture.image.data_url(),
        },
    });
    Parts::Several([Part::Text { text }].into_iter().chain(images).collect())
}
