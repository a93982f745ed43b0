//! A request in the form of OpenAI's Responses.

use serde::Serialize;
use serde_json::{Value, value::RawValue};

use crate::{
    agent::{
        builtin::{
            message::{Answer, Content, Message},
            model::request::Request,
        },
        exact,
    },
    wire::Effort,
};

#[derive(Serialize)]
pub struct Body<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    include: [&'static str; 1],
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Reasoning>,
    instructions: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    input: Vec<Item<'a>>,
}

#[derive(Serialize)]
struct Reasoning {
    effort: Effort,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Tool<'a> {
    Function {
        name: &'a str,
        description: &'a str,
        parameters: &'a RawValue,
        /// By default the API would make every optional argument a required one.
        strict: bool,
    },
    WebSearch,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Parts<'a>,
    },
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: String,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Parts<'a>,
    },
    #[serde(untagged)]
    AsReceived(&'a Value),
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
    InputText {
        text: &'a str,
    },
    InputImage {
        image_url: String,
        detail: &'static str,
    },
}

impl<'a> Body<'a> {
    pub fn new(request: &'a Request) -> Self {
        let mut tools = Vec::from_iter(request.tools.iter().map(|tool| Tool::Function {
            name: &tool.name,
            description: &tool.description,
            parameters: &tool.parameters,
            strict: false,
        }));
        if request.model.web_search && !tools.is_empty() {
            tools.push(Tool::WebSearch);
        }
        Self {
            model: &request.model.name,
            stream: request.streams(),
            store: false,
            include: ["reasoning.encrypted_content"],
            max_output_tokens: request.max_output_tokens,
            reasoning: request.model.effort.map(|effort| Reasoning { effort }),
            instructions: &request.system,
            tools,
            input: request.messages.iter().flat_map(items).collect(),
        }
    }
}

fn items(message: &Message) -> Vec<Item<'_>> {
    match message {
        Message::User(content) | Message::Steer(content) => vec![Item::Message {
            role: "user",
            content: parts(content),
        }],
        Message::Assistant(answer) => answer_items(answer),
        Message::Results { results } => {
            Vec::from_iter(results.iter().map(|result| Item::FunctionCallOutput {
                call_id: &result.id,
                output: parts(&result.content),
            }))
        }
    }
}

fn answer_items(answer: &Answer) -> Vec<Item<'_>> {
    if let Some(items) = answer.bound_parts() {
        return items.iter().map(Item::AsReceived).collect();
    }
    let text = (!answer.text.is_empty()).then(|| Item::Message {
        role: "assistant",
        content: Parts::Text(&answer.text),
    });
    let calls = answer.calls.iter().map(|call| Item::FunctionCall {
        call_id: &call.id,
        name: &call.name,
        arguments: exact::to_string(&call.arguments_as_object()),
    });
    text.into_iter().chain(calls).collect()
}

fn parts(content: &Content) -> Parts<'_> {
    let text = &content.text;
    if content.images.is_empty() {
        return Parts::Text(text);
    }
    let images = content.images.iter().map(|picture| Part::InputImage {
        image_url: picture.image.data_url(),
        detail: "auto",
    });
    Parts::Several(
        [Part::InputText { text }]
            .into_iter()
            .chain(images)
            .collect(),
    )
}
