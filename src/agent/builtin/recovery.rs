//! What to change after a server has said why it refuses a request.

use super::{
    fit::{self, Shortened},
    learnt::identity,
    message::{Message, pictures},
    prefix::OfferedTool,
    state::TurnState,
};
use crate::wire::{cause::Cause, fault::Fault};

/// The notice for a conversation that could not be kept.
pub const STARTED_AFRESH: &str =
    "The model refused our conversation, so I archived it and started afresh.";

/// No output limit is set below this, and no smaller number in an error is taken for one.
const MIN_OUTPUT_TOKENS: u32 = 256;

/// The limit to try when a server asks for a lower one than its own default, and names none.
const MODEST_OUTPUT_TOKENS: u32 = 4096;

const MIN_CONTEXT_TOKENS: u32 = 1024;

/// How often a size is lowered before the server is taken to want something else.
const MAX_LOWERINGS: usize = 3;

/// How often a router may have no server with tools before the turn goes on without them.
const MAX_WAITS_FOR_TOOLS: usize = 2;

pub enum Remedy {
    /// The next request differs in this way.
    Applied(String),
    /// The error does not say what to change.
    Diagnose,
    WaitOrFallBack,
    None,
}

/// What has been tried for one answer.
#[derive(Default)]
pub struct Recovery {
    /// Each fault so far, with the id of its model.
    faults: Vec<(String, Cause)>,
}

impl Recovery {
    pub fn apply(&mut self, state: &mut TurnState<'_>, fault: &Fault) -> Remedy {
        let occurrence = (state.models.current().id.clone(), fault.cause);
        let repeats = self
            .faults
            .iter()
            .filter(|earlier| **earlier == occurrence)
            .count();
        self.faults.push(occurrence);
        let change = match fault.cause {
            Cause::RefusedByHost => return Remedy::None,
            cause if cause.is_outage() => return Remedy::WaitOrFallBack,
            Cause::GarbledCall => return Remedy::WaitOrFallBack,
            // It may pass at once, and a fallback with tools is better than this model without.
            Cause::NoToolsForNow
                if repeats < MAX_WAITS_FOR_TOOLS || state.models.has_untried_model() =>
            {
                return Remedy::WaitOrFallBack;
            }
            Cause::ToolsNeedResponses if repeats > 0 => return Remedy::WaitOrFallBack,
            Cause::TooLong => return shorten(state, repeats),
            Cause::Allowance | Cause::OutputLimit | Cause::TooManyImages => {
                if repeats >= MAX_LOWERINGS {
                    return Remedy::WaitOrFallBack;
                }
                return lower_limit(state, fault).map_or(Remedy::WaitOrFallBack, Remedy::Applied);
            }
            Cause::ToolSchema => {
                named_tool(state, fault).map(|tool| leave_out(state, &tool, fault))
            }
            cause => change_form(state, cause).map(String::from),
        };
        change.map_or(Remedy::Diagnose, Remedy::Applied)
    }
}

/// Returns `None` if the request already has the form that the server seems to ask for.
fn change_form(state: &mut TurnState<'_>, cause: Cause) -> Option<&'static str> {
    let model = state.model();
    let conversation = &mut state.conversation;
    let has_pictures = pictures(&conversation.messages).next().is_some();
    match cause {
        Cause::Reasoning if conversation.forget_bound_parts() => {
            return Some("without the earlier reasoning");
        }
        Cause::BadImage if refuse_new_pictures(&mut conversation.messages, &identity(&model)) => {
            return Some("without the new images");
        }
        Cause::NoToolsForNow if model.tools => {
            state.models.current_mut().tools = false;
            return Some("without tools, for this turn");
        }
        _ => {}
    }
    let learnt = conversation.learn(&model);
    let (flag, change) = match cause {
        Cause::Reasoning => (&mut learnt.takes_no_reasoning, "without any reasoning"),
        Cause::MissingReasoning => (
            &mut learnt.needs_reasoning,
            "with reasoning in every answer",
        ),
        Cause::MissingSignature => (
            &mut learnt.needs_signatures,
            "with a signature on every call",
        ),
        Cause::OutputLimitKey => (
            &mut learnt.max_completion_tokens,
            "with max_completion_tokens",
        ),
        Cause::Streaming => (&mut learnt.no_streaming, "without streaming"),
        Cause::Effort if model.effort.is_some() => (&mut learnt.no_effort, "without `effort`"),
        Cause::ToolsNeedResponses => (
            &mut learnt.tools_without_effort,
            "with an effort of \"none\"",
        ),
        Cause::NoTools if model.tools => (&mut learnt.no_tools, "without tools"),
        Cause::Search if model.web_search => {
            (&mut learnt.no_search, "without the provider's search")
        }
        Cause::NoImages | Cause::BadImage if has_pictures && model.images => {
            (&mut learnt.no_images, "without images")
        }
        _ => return None,
    };
    (!std::mem::replace(flag, true)).then_some(change)
}

/// Hides from `author` the pictures that came after its last answer, so that the history which it
/// has accepted stays the same. False if there are none.
pub fn refuse_new_pictures(messages: &mut [Message], author: &str) -> bool {
    let is_own_answer = |message: &Message| matches!(message, Message::Assistant(answer) if answer.author == author);
    let first_new = messages.iter().rposition(is_own_answer).unwrap_or(0);
    let contents = messages[first_new..]
        .iter_mut()
        .flat_map(Message::contents_mut);
    let mut changed = false;
    for picture in contents.flat_map(|content| &mut content.images) {
        if !picture.refused_by.iter().any(|model| model == author) {
            picture.refused_by.push(author.into());
            changed = true;
        }
    }
    changed
}

/// Follows the number in the error if there is one that helps, and otherwise halves what was sent.
fn lower_limit(state: &mut TurnState<'_>, fault: &Fault) -> Option<String> {
    let request = state.request(&state.conversation);
    let learnt = state.conversation.learn(&request.model);
    let named = fault
        .numbers()
        .filter(|number| *number >= MIN_OUTPUT_TOKENS)
        .min();
    match fault.cause {
        Cause::TooManyImages => {
            let sent = pictures(&request.messages).count();
            let named = fault.numbers().last().map(|number| number as usize);
            let limit = named.filter(|limit| *limit < sent).unwrap_or(sent / 2);
            learnt.max_images = Some(limit);
            Some(format!("with at most {limit} images"))
        }
        Cause::Allowance => {
            // If the request was already fitted to the allowance, our estimate of it was too low.
            let allowance = learnt.allowance.map(|known| known / 4 * 3).or(named)?;
            learnt.allowance = Some(allowance.max(MIN_CONTEXT_TOKENS));
            Some(format!("within {allowance} tokens"))
        }
        _ => {
            let sent = request.max_output_tokens;
            let named = named.filter(|limit| sent.is_none_or(|sent| *limit < sent));
            let limit = named.unwrap_or(sent.map_or(MODEST_OUTPUT_TOKENS, |sent| sent / 2));
            learnt.max_output_tokens = Some(limit.max(MIN_OUTPUT_TOKENS));
            Some(format!("for at most {limit} tokens"))
        }
    }
}

/// The model's context is smaller than the config says. The group's own model gets a compacted
/// conversation, and any other sees less of it.
fn shorten(state: &mut TurnState<'_>, repeats: usize) -> Remedy {
    let model = state.model();
    let is_own = model.id == state.own_model.id;
    if model.tools && fit::is_crowded(&state.conversation, &model) && repeats == 0 {
        state.models.current_mut().tools = false;
        return Remedy::Applied("without tools, which fill the context".into());
    }
    let conversation = &state.conversation;
    if repeats < MAX_LOWERINGS && conversation.messages.len() > 1 {
        let sent = conversation
            .request_tokens(&model)
            .min(fit::max_request_tokens(&model));
        let context_tokens = u32::try_from(sent)
            .unwrap_or(u32::MAX)
            .max(MIN_CONTEXT_TOKENS);
        state.models.current_mut().context_tokens = context_tokens;
        if is_own {
            state.own_model.context_tokens = context_tokens;
            state.must_compact = true;
        }
        return Remedy::Applied("with a shorter conversation".into());
    }
    if !is_own {
        return Remedy::WaitOrFallBack;
    }
    let mut shortened = Shortened::to_this_turn(conversation, &model, &state.current_prefix());
    if shortened.earlier.trim().is_empty() {
        return Remedy::None;
    }
    shortened.conversation.summary.clear();
    state.replace_conversation(shortened);
    let notice = format!("{STARTED_AFRESH} If this recurs, lower the model's context_tokens.");
    state.output.notices.push(notice);
    Remedy::Applied("without the earlier conversation".into())
}

/// The tool that an error points to, by its name or by its place in the request.
fn named_tool(state: &TurnState<'_>, fault: &Fault) -> Option<String> {
    let tools = state.request(&state.conversation).tools;
    let is_named = |tool: &&OfferedTool| fault.words().any(|word| word == tool.name);
    if let [tool] = Vec::from_iter(tools.iter().filter(is_named))[..] {
        return Some(tool.name.clone());
    }
    Some(tools.get(fault.tool_index()?)?.name.clone())
}

/// Returns the change in words.
pub fn leave_out(state: &mut TurnState<'_>, tool: &str, fault: &Fault) -> String {
    let learnt = state.conversation.learn(state.models.current());
    learnt.refused_tools.insert(tool.into(), fault.to_string());
    format!("without the tool {tool}")
}
