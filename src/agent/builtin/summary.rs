//! Has the model summarise what a compaction removes, in parts if it cannot read all of it at once.

use super::{
    fit::{self, Shortened},
    message::{Message, transcript},
    model,
    state::TurnState,
};
use crate::{
    agent::engine::TurnContext,
    wire::{fault::Fault, text::keep_ends},
};

const INSTRUCTIONS: &str = "Summarise the conversation below for the assistant that will continue \
                            it. Keep who said what, facts, decisions, open requests, file names \
                            and what tools have already done. If it starts with a summary, keep \
                            what that says too. Do not answer it. Be brief.";

/// A high figure, so that a summary of the length that we ask for is not cut.
const BYTES_PER_WORD: usize = 10;

/// A low figure, so that the request for a summary fits whatever its text is.
const SAFE_BYTES_PER_TOKEN: usize = 2;

/// What is left of a result, or of a call's arguments, in a transcript that is too long.
const SHORT_TOOL_BYTES: usize = 500;

/// A conversation needs two parts at most, unless it grew under a much larger model. Without a
/// limit, every turn could then run out of time in its compaction.
const MAX_PARTS: usize = 16;

/// Where the model gives no summary of a part, the two ends of that part stand for it.
pub async fn write(
    shortened: &Shortened,
    state: &TurnState<'_>,
    context: &mut TurnContext<'_>,
) -> Result<String, Fault> {
    let max_bytes = fit::max_request_tokens(&state.model()) * SAFE_BYTES_PER_TOKEN;
    let mut summary = state.conversation.summary.clone();
    let mut text = transcript(&shortened.removed_messages);
    let mut max_part_bytes = max_bytes.saturating_sub(summary.len());
    if text.len() > max_part_bytes {
        text = with_short_tool_use(shortened.removed_messages.clone());
    }
    if text.len() > max_part_bytes {
        max_part_bytes = max_bytes * 3 / 4;
    }
    let parts = split(&text, max_part_bytes);
    let skipped = parts.len().saturating_sub(MAX_PARTS);
    if skipped > 0 {
        let note = format!(
            "The summary leaves out the oldest {skipped} of {} parts.",
            parts.len()
        );
        context.reporter.note(&note).await;
    }

    let max_words = shortened.max_summary_bytes / BYTES_PER_WORD;
    let instructions = format!("{INSTRUCTIONS} Write at most {max_words} words.");
    for part in &parts[skipped..] {
        let so_far = keep_ends(&summary, max_bytes.saturating_sub(part.len()));
        summary = format!("{so_far}\n\n{part}");
        let request = state.side_request(&instructions, &summary);
        match model::send_unless_refused(&request, context).await? {
            Ok(reply) if reply.answer.text.trim().is_empty() => {}
            Ok(reply) => summary = reply.answer.text,
            Err(refusal) => {
                let note = format!("Got no summary of the conversation, because {refusal}");
                context.reporter.note(&note).await;
            }
        }
    }
    Ok(summary)
}

fn with_short_tool_use(mut messages: Vec<Message>) -> String {
    for message in &mut messages {
        match message {
            Message::User(_) | Message::Steer(_) => {}
            Message::Assistant(answer) => {
                for call in &mut answer.calls {
                    let written = call.arguments_as_written();
                    if written.len() > SHORT_TOOL_BYTES {
                        call.arguments = keep_ends(&written, SHORT_TOOL_BYTES).into();
                    }
                }
            }
            Message::Results { results } => {
                for result in results {
                    result.content.text = keep_ends(&result.content.text, SHORT_TOOL_BYTES);
                }
            }
        }
    }
    transcript(&messages)
}

/// Cuts `text` into parts of at most `max_bytes`, between messages or words where that wastes little.
fn split(mut text: &str, max_bytes: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    while text.len() > max_bytes {
        let longest = &text[..text.floor_char_boundary(max_bytes)];
        let late_break = |mark| longest.rfind(mark).filter(|at| *at > max_bytes / 2);
        let end = late_break("\n## ").or(late_break(" "));
        let end = end.unwrap_or(longest.len()).max(text.ceil_char_boundary(1));
        let (part, rest) = text.split_at(end);
        parts.push(part);
        text = rest;
    }
    parts.push(text);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_fit_and_together_are_the_whole() {
        let text = format!("## User\n{}\n\n## Assistant\none two", "é".repeat(40));
        for max_bytes in [2, 7, 30, 100, 1000] {
            let parts = split(&text, max_bytes);
            assert_eq!(parts.concat(), text);
            assert!(parts.iter().all(|part| part.len() <= max_bytes));
        }
        assert_eq!(split(&text, 100)[1], "\n## Assistant\none two");
    }
}
