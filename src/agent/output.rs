//! What a turn has for the user.

use std::time::Duration;

use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use super::engine::Interruption;
use crate::wire::{End, Turn, markup::visible, text::without_lines};

/// The notice for a turn whose model said nothing, though it was asked twice.
pub const NO_ANSWER: &str = "The model gave no answer. Please ask again.";

pub const ANSWER_CUT_OFF: &str = "The answer was cut off at the model's output limit.";

/// Asks for an answer that did not come.
pub const ANSWER_REMINDER: &str = "Your last answer was empty. Give your answer now, or write \
                                   <internal>Done.</internal> if there is nothing more to say.";

const DRAFT_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct TurnOutput {
    /// What the model wrote for the user in each step, beside its calls or as its answer.
    parts: Vec<String>,
    /// The first part that was written after the model's last answer.
    first_open_part: usize,
    pub notices: Vec<String>,
}

impl TurnOutput {
    /// Adds what the model wrote beside its calls, less what it had already said.
    pub fn add(&mut self, text: &str) {
        let part = self.unsaid(text);
        if !part.is_empty() {
            self.parts.push(part);
        }
    }

    /// Adds the text with which the model ended its work. A scheduled run that ends in silence has
    /// nothing to say, whatever it wrote on its way.
    pub fn add_answer(&mut self, text: &str, turn: &Turn) {
        if turn.scheduled && visible(text).is_empty() {
            self.parts.truncate(self.first_open_part);
        }
        self.add(text);
        self.first_open_part = self.parts.len();
    }

    pub fn reply(&self) -> String {
        self.parts.join("\n\n")
    }

    /// The reply so far, while the model is writing `unfinished`.
    pub fn draft(&self, unfinished: &str) -> String {
        let part = self.unsaid(without_unfinished_word(unfinished));
        format!("{}\n\n{part}", self.reply()).trim().into()
    }

    fn unsaid(&self, text: &str) -> String {
        let said = self.parts.iter();
        said.fold(visible(text), |text, part| without_lines(&text, part))
    }

    /// The end of a turn that did not fail.
    pub fn into_end(
        mut self,
        turn: &Turn,
        conversation: &impl Serialize,
        interruption: Option<Interruption>,
    ) -> anyhow::Result<End> {
        let conversation = serde_json::value::to_raw_value(conversation)?;
        match interruption {
            Some(Interruption::Cancelled) => {
                return Ok(End::Cancelled {
                    conversation: Some(conversation),
                });
            }
            Some(limit) => self.notices.push(limit.explanation(turn)),
            None => {}
        }
        Ok(End::Done {
            reply: self.reply(),
            notices: self.notices,
            conversation,
        })
    }
}

/// Holds back a last word that could be the start of a tag, or of a secret that the host can redact
/// only when it is whole.
fn without_unfinished_word(text: &str) -> &str {
    let before = text.trim_end_matches(|c: char| c.is_ascii_graphic());
    let word = text[before.len()..].trim_end_matches(['.', ',', '!', '?', ':']);
    if word.chars().all(|c| c.is_ascii_alphabetic()) {
        text
    } else {
        before
    }
}

/// Spaces out the reports of a draft. An answer that comes at once needs none.
#[derive(Default)]
pub struct DraftTimer {
    due: Option<Instant>,
}

impl DraftTimer {
    pub fn note_change(&mut self) {
        self.due
            .get_or_insert_with(|| Instant::now() + DRAFT_INTERVAL);
    }

    /// Returns when a changed draft is to be reported. Nothing is lost if the future is dropped.
    pub async fn wait(&mut self) {
        match self.due {
            Some(due) => sleep_until(due).await,
            None => std::future::pending().await,
        }
        self.due = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_thing_is_said_once_and_a_note_hides_only_its_own_step() {
        let mut output = TurnOutput::default();
        for text in [
            "Flour.\nEggs.",
            "<internal>cut o",
            "Flour.\nEggs.\n\nSaved.",
            "Saved.",
        ] {
            output.add(text);
        }
        assert_eq!(output.reply(), "Flour.\nEggs.\n\nSaved.");
    }

    #[test]
    fn a_draft_shows_no_part_of_a_tag_or_a_key() {
        let output = TurnOutput::default();
        for (unfinished, draft) in [
            ("Hello there,", "Hello there,"),
            ("Hello <inter", "Hello"),
            ("Use sk-made-up-01", "Use"),
            ("<think>Hm, so", ""),
            ("你好", "你好"),
        ] {
            assert_eq!(output.draft(unfinished), draft);
        }
    }
}
