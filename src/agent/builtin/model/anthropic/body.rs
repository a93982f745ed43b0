//! A request in Anthropic's form.

use serde::Serialize;
use serde_json::{Value, value::RawValue};

use crate::{
    agent::builtin::{
        message::{Answer, CallResult, Content, Message},
        model::request::Request,
    },
    wire::Effort,
};

const MAX_SEARCHES_PER_REQUEST: u32 = 5;

#[derive(Serialize)]
pub struct Body<'a> {
    model: &'a str,
    max_tokens: Option<u32>,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig>,
    system: Vec<MarkedBlock<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<InputMessage<'a>>,
}

#[derive(Serialize)]
struct OutputConfig {
    effort: Effort,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Tool<'a> {
    Ours {
        name: &'a str,
        description: &'a str,
        input_schema: &'a RawValue,
    },
    Search {
        r#type: &'static str,
        name: &'static str,
        max_uses: u32,
    },
}

#[derive(Serialize)]
#[serde(tag = "role", content = "content", rename_all = "snake_case")]
enum InputMessage<'a> {
    User(Vec<MarkedBlock<'a>>),
    Assistant(Vec<Block<'a>>),
}

#[derive(Serialize)]
struct MarkedBlock<'a> {
    #[serde(flatten)]
    block: Block<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheMark>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum CacheMark {
    Ephemeral,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: ImageSource<'a>,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: Value,
    },
    ToolResult {
        tool_use_id: &'a str,
        is_error: bool,
        content: Vec<Block<'a>>,
    },
    #[serde(untagged)]
    AsReceived(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct ImageSource<'a> {
    media_type: &'a str,
    data: &'a str,
}

impl<'a> Body<'a> {
    pub fn new(request: &'a Request) -> Self {
        let mut tools = Vec::from_iter(request.tools.iter().map(|tool| Tool::Ours {
            name: &tool.name,
            description: &tool.description,
            input_schema: &tool.parameters,
        }));
        if request.model.web_search && !tools.is_empty() {
            tools.push(Tool::Search {
                r#type: "web_search_20250305",
                name: "web_search",
                max_uses: MAX_SEARCHES_PER_REQUEST,
            });
        }
        let mut system = unmarked(text_block(&request.system));
        mark_last(&mut system);
        let mut messages: Vec<_> = request.messages.iter().map(input_message).collect();
        add_cache_marks(&mut messages);
        Self {
            model: &request.model.name,
            max_tokens: request.max_output_tokens,
            stream: request.streams(),
            output_config: request.model.effort.map(|effort| OutputConfig { effort }),
            system,
            tools,
            messages,
        }
    }
}

/// Marks the last two user messages. The newest mark writes the cache. The other is where the last
/// request wrote it, which the API would not find by itself after a step with many blocks.
fn add_cache_marks(messages: &mut [InputMessage]) {
    let from_user = messages
        .iter_mut()
        .rev()
        .filter_map(|message| match message {
            InputMessage::User(blocks) => Some(blocks),
            InputMessage::Assistant(_) => None,
        });
    for blocks in from_user.take(2) {
        mark_last(blocks);
    }
}

fn mark_last(blocks: &mut [MarkedBlock]) {
    if let Some(last) = blocks.last_mut() {
        last.cache_control = Some(CacheMark::Ephemeral);
    }
}

fn unmarked<'a>(blocks: impl IntoIterator<Item = Block<'a>>) -> Vec<MarkedBlock<'a>> {
    let unmarked = |block| MarkedBlock {
        block,
        cache_control: None,
    };
    blocks.into_iter().map(unmarked).collect()
}

fn input_message(message: &Message) -> InputMessage<'_> {
    match message {
        Message::User(content) | Message::Steer(content) => {
            InputMessage::User(unmarked(content_blocks(content)))
        }
        Message::Assistant(answer) => InputMessage::Assistant(answer_blocks(answer)),
        Message::Results { results } => {
            InputMessage::User(unmarked(results.iter().map(result_block)))
        }
    }
}

fn answer_blocks(answer: &Answer) -> Vec<Block<'_>> {
    if let Some(blocks) = answer.bound_parts() {
        return blocks.iter().map(Block::AsReceived).collect();
    }
    let calls = answer.calls.iter().map(|call| Block::ToolUse {
        id: &call.id,
        name: &call.name,
        input: call.arguments_as_object(),
    });
    text_block(&answer.text).into_iter().chain(calls).collect()
}

fn result_block(result: &CallResult) -> Block<'_> {
    Block::ToolResult {
        tool_use_id: &result.id,
        is_error: result.failed,
        content: content_blocks(&result.content),
    }
}

fn content_blocks(content: &Content) -> Vec<Block<'_>> {
    let images = content.images.iter().map(|picture| Block::Image {
        source: ImageSource {
            media_type: picture.image.media_type,
            data: &picture.image.base64,
        },
    });
    images.chain(text_block(&content.text)).collect()
}

/// Returns `None` for a blank text, which the API refuses.
fn text_block(text: &str) -> Option<Block<'_>> {
    (!text.trim().is_empty()).then_some(Block::Text { text })
}
