//! What a request shows of a conversation, to one model.
//!
//! The same conversation and model always give the same request, so a conversation that has grown
//! gives a request that extends the last one.

use super::{
    chat_tag,
    conversation::Conversation,
    fit::{self, Shortened},
    learnt::{Learnt, identity},
    message::{Message, hide_pictures, join_user_messages, pictures, prompt_index, transcript},
    model::Request,
    prefix::{OfferedTool, Prefix},
};
use crate::{
    agent::{
        briefing::{element, with_update},
        prompt::system_prompt,
    },
    wire::{Model, text::keep_ends},
};

/// Stands for an empty answer, which APIs do not take back. It is harmless if a model copies it.
const EMPTY_ANSWER: &str = "<internal>No reply.</internal>";

const MAX_STEPS_REMINDER_BYTES: usize = 4000;

/// `model` is as [`Learnt::apply`] gives it.
pub fn request(conversation: &Conversation, model: &Model) -> Request {
    let learnt = conversation.learnt(model);
    let mut model = model.clone();
    model.web_search &= conversation.prefix.web_search && model.tools;
    let system = system_prompt(&conversation.prefix.briefing.sections, &model);
    let tools = offered_tools(&conversation.prefix, &model, &learnt);

    let author = identity(&model);
    let mut messages = conversation.messages.clone();
    let pictures_past_limit = show_pictures(&mut messages, &model);
    // Bound parts go back to the server only while this description of the request stays the same.
    let mut view = Some(format!(
        "{} {} {} {} {pictures_past_limit}",
        system.len(),
        tools.len(),
        model.web_search,
        model.images
    ));
    if !model.tools && remove_tool_use(&mut messages) {
        view = None;
    }
    for index in 0..messages.len() {
        show_answer(&mut messages, index, &author, view.as_deref(), &learnt);
    }
    chat_tag::shorten(&mut messages);
    add_updates(&mut messages, model.tools);
    join_user_messages(&mut messages);
    let summary = &conversation.summary;
    if !summary.is_empty()
        && let Some(Message::User(first)) = messages.first_mut()
    {
        first.text = format!("<earlier>\n{summary}\n</earlier>\n\n{}", first.text);
    }

    let input_tokens = conversation.request_tokens(&model);
    Request {
        max_output_tokens: Request::output_limit(&model, input_tokens),
        model,
        learnt,
        system,
        tools,
        messages,
        view,
    }
}

/// The request for a model that is too small for the conversation. It sees the newest part, and the
/// conversation stays whole for the group's own model.
pub fn shortened_request(conversation: &Conversation, model: &Model, prefix: &Prefix) -> Request {
    let mut shortened = Shortened::to_fit(conversation, model, prefix).conversation;
    let max_bytes = fit::max_user_bytes(&shortened, model);
    for content in shortened
        .messages
        .iter_mut()
        .flat_map(Message::contents_mut)
    {
        content.text = keep_ends(&content.text, max_bytes);
    }
    Request {
        view: None,
        ..request(&shortened, model)
    }
}

fn offered_tools(prefix: &Prefix, model: &Model, learnt: &Learnt) -> Vec<OfferedTool> {
    let is_offered =
        |tool: &&OfferedTool| model.tools && !learnt.refused_tools.contains_key(&tool.name);
    prefix.tools.iter().filter(is_offered).cloned().collect()
}

/// Hides the pictures that the model does not take. Returns how many of them were hidden only
/// because of `max_images`.
fn show_pictures(messages: &mut [Message], model: &Model) -> usize {
    let author = identity(model);
    hide_pictures(messages, |picture| {
        !model.images || picture.refused_by.contains(&author)
    });
    let max_images = model.max_images.unwrap_or(usize::MAX);
    let mut excess = 0..pictures(messages).count().saturating_sub(max_images);
    hide_pictures(messages, |_| excess.next().is_some())
}

/// Returns true if the current turn had steps. The model is told of those in words.
fn remove_tool_use(messages: &mut Vec<Message>) -> bool {
    let is_tool_use = |message: &mut Message| match message {
        Message::User(_) | Message::Steer(_) => false,
        Message::Assistant(answer) => !answer.calls.is_empty(),
        Message::Results { .. } => true,
    };
    let prompt = prompt_index(messages);
    let steps: Vec<_> = messages.extract_if(prompt.., is_tool_use).collect();
    messages.retain_mut(|message| !is_tool_use(message));
    if steps.is_empty() {
        return false;
    }
    let steps = keep_ends(&transcript(&steps), MAX_STEPS_REMINDER_BYTES);
    let reminder = element("your-steps-so-far", &steps);
    messages.push(Message::Steer(reminder.into()));
    true
}

/// If the message at `index` is an answer, this leaves in it only what `author` takes back.
fn show_answer(
    messages: &mut [Message],
    index: usize,
    author: &str,
    view: Option<&str>,
    learnt: &Learnt,
) {
    let [Message::Assistant(answer), later @ ..] = &mut messages[index..] else {
        return;
    };
    if answer.calls.is_empty() && answer.text.trim().is_empty() {
        answer.text = EMPTY_ANSWER.into();
    }
    let is_own = answer.author == author;
    if !is_own || learnt.takes_no_reasoning {
        answer.reasoning = None;
        answer.bound = None;
    }
    answer.bound.take_if(|bound| Some(&*bound.view) != view);
    if is_own {
        return;
    }
    // Every server takes an id of nine letters and digits, and some take no other.
    let portable_id = |number: usize| format!("c{index:05}{number:03}");
    for (number, call) in answer.calls.iter_mut().enumerate() {
        call.id = portable_id(number);
        call.signature = None;
    }
    if let Some(Message::Results { results }) = later.first_mut() {
        for (number, result) in results.iter_mut().enumerate() {
            result.id = portable_id(number);
        }
    }
}

fn add_updates(messages: &mut [Message], has_tools: bool) {
    for message in messages {
        if let Message::User(content) = message
            && !content.update.is_empty()
        {
            let tools = if has_tools { &content.update.tools } else { "" };
            let changes = format!("{}{tools}", content.update.instructions);
            content.text = with_update(&changes, &content.text);
        }
    }
}
