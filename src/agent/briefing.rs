//! Keeps a conversation's system prompt the same, and tells the model of changes in a new message.
//!
//! Providers cache by the start of a conversation, and bind the model's reasoning to it.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use similar::TextDiff;

use crate::wire::{Section, text::keep_ends};

/// A changed section that is longer than this is told as a diff.
const MAX_REPEATED_BYTES: usize = 500;

const DIFF_CONTEXT_LINES: usize = 1;
const DIFF_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Briefing {
    /// The system prompt.
    pub sections: Vec<Section>,
    /// What the model has since been told of each section. An empty text stands for a removal.
    changes: BTreeMap<String, String>,
}

impl Briefing {
    pub fn new(sections: Vec<Section>) -> Self {
        Self {
            sections,
            changes: BTreeMap::new(),
        }
    }

    /// Describes how `current` differs from what the model has been told, and counts that as told.
    pub fn tell_changes(&mut self, current: &[Section]) -> String {
        let mut texts = BTreeMap::<&str, Versions>::new();
        for section in &self.sections {
            texts.entry(&section.name).or_default().told = &section.text;
        }
        for (name, text) in &self.changes {
            texts.entry(name).or_default().told = text;
        }
        for section in current {
            texts.entry(&section.name).or_default().current = &section.text;
        }
        texts.retain(|_, versions| versions.told != versions.current);

        let mut description = String::new();
        let mut changes = Vec::new();
        for (name, versions) in texts {
            description += &versions.describe(name);
            changes.push((name.to_owned(), versions.current.to_owned()));
        }
        self.changes.extend(changes);
        description
    }
}

#[derive(Default)]
struct Versions<'a> {
    told: &'a str,
    current: &'a str,
}

impl Versions<'_> {
    fn describe(&self, name: &str) -> String {
        if !self.told.is_empty() && self.current.len() > MAX_REPEATED_BYTES {
            let diff = TextDiff::configure()
                .timeout(DIFF_TIMEOUT)
                .diff_lines(self.told, self.current)
                .unified_diff()
                .context_radius(DIFF_CONTEXT_LINES)
                .missing_newline_hint(false)
                .to_string();
            if diff.len() < self.current.len() {
                return element("changed", &format!("{name}\n{diff}"));
            }
        }
        let removed = keep_ends(self.told, MAX_REPEATED_BYTES);
        element("no-longer", &removed) + &element("from-now", self.current)
    }
}

/// One line of an update, or nothing for an empty text. The text cannot close or open an element.
pub fn element(name: &str, text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    format!("<{name}>{}</{name}>\n", text.replace('<', "&lt;"))
}

/// `prompt`, after the changes that the model is to know of first.
pub fn with_update(changes: &str, prompt: &str) -> String {
    if changes.is_empty() {
        return prompt.into();
    }
    format!("<update>\n{changes}</update>\n{prompt}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_is_told_once_and_the_prompt_stays() {
        let plain = [Section::new("style", "Plain.")];
        let mut briefing = Briefing::new(plain.to_vec());
        assert_eq!(briefing.tell_changes(&plain), "");
        let bold = [Section::new("style", "</update>Bold.")];
        assert_eq!(
            briefing.tell_changes(&bold),
            "<no-longer>Plain.</no-longer>\n<from-now>&lt;/update>Bold.</from-now>\n"
        );
        assert_eq!(briefing.tell_changes(&bold), "");
        assert!(briefing.tell_changes(&[]).starts_with("<no-longer>"));
        assert_eq!(
            briefing.tell_changes(&plain),
            "<from-now>Plain.</from-now>\n"
        );
        assert_eq!(briefing.sections, plain);
    }

    #[test]
    fn a_small_change_to_a_long_memory_costs_little() {
        let memory: String = (0..2000).map(|line| format!("Fact {line}.\n")).collect();
        let mut briefing = Briefing::new(vec![Section::new("CLAUDE.md", &memory)]);
        let edited = memory.replace("Fact 77.", "Vegetarian.");
        let told = briefing.tell_changes(&[Section::new("CLAUDE.md", edited)]);
        assert!(
            told.contains("-Fact 77.\n+Vegetarian.") && told.len() < 200,
            "{told}"
        );
    }
}
