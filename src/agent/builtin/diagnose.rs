//! Finds out by trial which part of a request a server refuses, when its error does not say.
//!
//! Nothing is given up until the request has been refused with it, accepted without it, and refused
//! with it again. So a fault that passes, or that lies in the key or the config, costs no history.

use super::{
    conversation::Conversation,
    fit::Shortened,
    learnt::identity,
    model::{self, Reply, Request},
    prefix::OfferedTool,
    recovery::{STARTED_AFRESH, leave_out, refuse_new_pictures},
    state::TurnState,
};
use crate::{
    agent::engine::{Failure, TurnContext},
    wire::{Blame, fault::Fault},
};

const PROBE: &str = "Say OK.";

/// The lowest limit that every API takes.
const PROBE_OUTPUT_TOKENS: u32 = 16;

pub enum Finding {
    Answered(Box<Reply>),
    /// The next request differs in this way.
    Changed(String),
    /// This model cannot answer now, whatever the messages are.
    ModelFailed(Fault),
    /// The new messages themselves are refused, or the host refuses the request.
    NoRemedy,
}

/// What may be wrong with the messages, the cheapest to give up first.
#[derive(Clone, Copy, PartialEq)]
enum Suspect {
    NewImages,
    Reasoning,
    /// The form of the earlier turns. Their words can stay, as a summary.
    FormOfHistory,
    History,
}

/// An error is a fault of another kind, which came up during the trials.
pub async fn diagnose(
    state: &mut TurnState<'_>,
    context: &mut TurnContext<'_>,
    fault: &Fault,
) -> Result<Finding, Fault> {
    let original = state.request(&state.conversation);
    if let Some(reply) = try_request(&original, context).await? {
        return Ok(Finding::Answered(reply));
    }
    let mut probe = probe_like(&original, state);
    if accepts(&mut probe, &original.tools, context).await? {
        return examine_messages(state, context, &original, fault).await;
    }
    if original.tools.is_empty() || !accepts(&mut probe, &[], context).await? {
        return Ok(Finding::ModelFailed(fault.clone()));
    }

    if original.model.web_search {
        probe.model.web_search = false;
        if accepts(&mut probe, &original.tools, context).await? {
            state.conversation.learn(&original.model).no_search = true;
            return Ok(Finding::Changed("without the provider's search".into()));
        }
    }
    Ok(
        match find_refused_tool(&mut probe, &original.tools, context).await? {
            // The first tool is our own, and as plain as a tool can be.
            Some(tool) if *tool == original.tools[0] => {
                state.conversation.learn(&original.model).no_tools = true;
                Finding::Changed("without tools".into())
            }
            Some(tool) => Finding::Changed(leave_out(state, &tool.name, fault)),
            None => match try_request(&original, context).await? {
                Some(reply) => Finding::Answered(reply),
                None => Finding::ModelFailed(fault.clone()),
            },
        },
    )
}

/// Follows a server's failures that could have been caused by the request. If the server answers a
/// short request and still not this one, the model is not to blame, and the messages must not wait
/// for it for ever.
pub async fn last_try(
    failure: Failure,
    state: &TurnState<'_>,
    context: &mut TurnContext<'_>,
) -> Result<Reply, Failure> {
    let original = state.request(&state.conversation);
    let mut probe = probe_like(&original, state);
    if !accepts(&mut probe, &original.tools, context)
        .await
        .unwrap_or(false)
    {
        return Err(failure);
    }
    model::send(&original, context, None)
        .await
        .map_err(|fault| Failure {
            blame: if fault.may_be_the_request {
                Blame::Unknown
            } else {
                Blame::Model
            },
            ..failure
        })
}

/// A short request with the same system prompt.
fn probe_like(original: &Request, state: &TurnState<'_>) -> Request {
    let mut probe = state.side_request(&original.system, PROBE);
    probe.max_output_tokens = Some(PROBE_OUTPUT_TOKENS);
    probe.model.web_search = original.model.web_search;
    probe
}

/// The first tool that is refused, even alone.
async fn find_refused_tool<'a>(
    probe: &mut Request,
    mut tools: &'a [OfferedTool],
    context: &mut TurnContext<'_>,
) -> Result<Option<&'a OfferedTool>, Fault> {
    while tools.len() > 1 {
        let (first, second) = tools.split_at(tools.len() / 2);
        tools = if accepts(probe, first, context).await? {
            second
        } else {
            first
        };
    }
    let is_accepted = accepts(probe, tools, context).await?;
    Ok(tools.first().filter(|_| !is_accepted))
}

async fn examine_messages(
    state: &mut TurnState<'_>,
    context: &mut TurnContext<'_>,
    original: &Request,
    fault: &Fault,
) -> Result<Finding, Fault> {
    let suspects = [
        Suspect::NewImages,
        Suspect::Reasoning,
        Suspect::FormOfHistory,
        Suspect::History,
    ];
    for suspect in suspects {
        // The trial is on a copy, because the turn may be interrupted at any time.
        let Some(trial) = without(suspect, state) else {
            continue;
        };
        let Some(reply) = try_request(&state.request(&trial.conversation), context).await? else {
            continue;
        };
        if let Some(reply) = try_request(original, context).await? {
            return Ok(Finding::Answered(reply));
        }
        state.replace_conversation(trial);
        if suspect == Suspect::History {
            state.output.notices.push(STARTED_AFRESH.into());
        }
        let note = format!("Asked again {}, because {fault}", suspect.change());
        context.reporter.note(&note).await;
        return Ok(Finding::Answered(reply));
    }
    let reply = try_request(original, context).await?;
    Ok(match reply {
        Some(reply) => Finding::Answered(reply),
        None if original.model.id == state.own_model.id => Finding::NoRemedy,
        None => Finding::ModelFailed(fault.clone()),
    })
}

/// The conversation without the suspect, if it has that.
fn without(suspect: Suspect, state: &TurnState<'_>) -> Option<Shortened> {
    let model = state.model();
    let changed = |change: &dyn Fn(&mut Conversation) -> bool| {
        let mut copy = state.conversation.clone();
        change(&mut copy).then(|| Shortened::whole(copy))
    };
    match suspect {
        Suspect::NewImages => {
            changed(&|copy| refuse_new_pictures(&mut copy.messages, &identity(&model)))
        }
        Suspect::Reasoning => changed(&Conversation::forget_bound_parts),
        // What a fallback refuses is not lost to the group's own model.
        _ if model.id != state.own_model.id => None,
        Suspect::FormOfHistory | Suspect::History => {
            let mut trial =
                Shortened::to_this_turn(&state.conversation, &model, &state.current_prefix());
            if suspect == Suspect::History {
                trial.conversation.summary.clear();
            }
            (trial.conversation.summary != state.conversation.summary || !trial.removed.is_empty())
                .then_some(trial)
        }
    }
}

impl Suspect {
    fn change(self) -> &'static str {
        match self {
            Self::NewImages => "without the new images",
            Self::Reasoning => "without the earlier reasoning",
            Self::FormOfHistory => "with the earlier conversation as text",
            Self::History => "without the earlier conversation",
        }
    }
}

async fn accepts(
    probe: &mut Request,
    tools: &[OfferedTool],
    context: &mut TurnContext<'_>,
) -> Result<bool, Fault> {
    probe.tools = tools.to_vec();
    Ok(try_request(probe, context).await?.is_some())
}

/// `None` if the request is refused.
async fn try_request(
    request: &Request,
    context: &mut TurnContext<'_>,
) -> Result<Option<Box<Reply>>, Fault> {
    Ok(model::send_unless_refused(request, context)
        .await?
        .ok()
        .map(Box::new))
}
