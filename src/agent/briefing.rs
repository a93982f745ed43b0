//! Keeps a conversation's system prompt the same, and tells the model of changes in a new message.
//!
//! Providers cache by the start of a conversation, and bind the model's reasoning to it.

use std::{collections::BTreeMap, ops::Range, path::Path, time::Duration};

use serde::{Deserialize, Serialize};
use similar::{DiffOp, DiffTag, TextDiff};

use crate::wire::{
    Section,
    paths::GROUP,
    text::{escape_tags, keep_ends},
};

pub const MEMORY_END_TAG: &str = "</memory>";

/// How much of a text that no longer holds is quoted.
const MAX_REPEATED_BYTES: usize = 500;

const MAX_CONTEXT_LINES: usize = 5;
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

    /// Counts only the system prompt as told.
    pub fn forget_changes(&mut self) {
        self.changes.clear();
    }

    /// Describes how `current` differs from what the model has been told, and counts that as told.
    pub fn tell_changes(&mut self, current: &[Section]) -> String {
        let mut description = String::new();
        self.update_where(current, |name, versions| {
            description += &versions.describe(name);
            true
        });
        description
    }

    /// Counts a section as told if the model knows of each of its changed lines. `is_known` is
    /// given the section's name.
    pub fn count_as_told(
        &mut self,
        current: &[Section],
        is_known: impl Fn(&str, &ChangedLine) -> bool,
    ) {
        self.update_where(current, |name, versions| {
            let lines = versions.changed_lines();
            lines.iter().all(|line| is_known(name, line))
        });
    }

    /// Asks `is_told` about each section that has changed.
    fn update_where(
        &mut self,
        current: &[Section],
        mut is_told: impl FnMut(&str, &Versions) -> bool,
    ) {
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
        let mut changes = Vec::new();
        for (name, versions) in texts {
            if versions.told != versions.current && is_told(name, &versions) {
                changes.push((name.to_owned(), versions.current.to_owned()));
            }
        }
        self.changes.extend(changes);
    }
}

/// A line that was added to a section or removed from it. It is trimmed, and not empty.
pub struct ChangedLine<'a> {
    pub text: &'a str,
    pub is_added: bool,
}

#[derive(Default)]
struct Versions<'a> {
    told: &'a str,
    current: &'a str,
}

impl<'a> Versions<'a> {
    fn changed_lines(&self) -> Vec<ChangedLine<'a>> {
        let lines = |text: &'a str| {
            let trimmed = text.lines().map(str::trim);
            Vec::from_iter(trimmed.filter(|line| !line.is_empty()))
        };
        let told = lines(self.told);
        let current = lines(self.current);
        let mut changed = Vec::new();
        for (removed, added) in changed_ranges(&told, &current) {
            let line = |text, is_added| ChangedLine { text, is_added };
            changed.extend(told[removed].iter().map(|text| line(*text, false)));
            changed.extend(current[added].iter().map(|text| line(*text, true)));
        }
        changed
    }

    fn describe(&self, name: &str) -> String {
        // The agent's working directory goes without saying.
        let name = Path::new(name).strip_prefix(GROUP).unwrap_or(name.as_ref());
        let name = name.display();
        let told = self.told.trim_end_matches(MEMORY_END_TAG);
        let current = self.current.trim_end_matches(MEMORY_END_TAG);
        if !told.is_empty() {
            let diff = short_diff(told, current);
            if diff.is_empty() {
                return diff;
            }
            if diff.len() < self.current.len() {
                return escape_tags(&format!("{name}\n{diff}"));
            }
        }
        let removed = keep_ends(self.told, MAX_REPEATED_BYTES);
        element("no-longer", &removed) + &element("from-now", self.current)
    }
}

/// A unified diff with no line numbers, and with no more unchanged lines than it takes to find each
/// change. Added lines that stand alone go at the end.
fn short_diff(old: &str, new: &str) -> String {
    let old = Vec::from_iter(old.lines());
    let new = Vec::from_iter(new.lines());
    let part = |(removed, added): (Range<usize>, Range<usize>)| {
        let context = lines_to_find(&old, removed.clone());
        let marked = [(' ', context), ('-', &old[removed]), ('+', &new[added])];
        let lines = marked
            .into_iter()
            .flat_map(|(mark, lines)| lines.iter().map(move |line| format!("{mark}{line}\n")));
        String::from_iter(lines)
    };
    Vec::from_iter(changed_ranges(&old, &new).into_iter().map(part)).join("@@\n")
}

/// The lines that each change removes from `old`, and those of `new` that take their place.
fn changed_ranges(old: &[&str], new: &[&str]) -> Vec<(Range<usize>, Range<usize>)> {
    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_slices(old, new);
    let operations = diff.ops().iter().map(DiffOp::as_tag_tuple);
    let changes = operations.filter(|(tag, ..)| *tag != DiffTag::Equal);
    changes.map(|(_, old, new)| (old, new)).collect()
}

/// The fewest lines above a change that, with those it removes, occur only once in `old`.
fn lines_to_find<'a>(old: &'a [&'a str], removed: Range<usize>) -> &'a [&'a str] {
    if removed.start == old.len() {
        return &[];
    }
    let is_enough = |start: &usize| {
        let quoted = &old[*start..removed.end];
        let has_text = quoted.iter().any(|line| !line.trim().is_empty());
        has_text && old.windows(quoted.len()).filter(|it| *it == quoted).count() == 1
    };
    let furthest = removed.start.saturating_sub(MAX_CONTEXT_LINES);
    let start = (furthest..=removed.start).rfind(is_enough);
    &old[start.unwrap_or(furthest)..removed.start]
}

/// One line of an update, or nothing for an empty text. The text cannot close or open an element.
pub fn element(name: &str, text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    format!("<{name}>{}</{name}>\n", escape_tags(text))
}

/// `prompt`, after the changes that the model is to know of first.
pub fn with_update(changes: &str, prompt: &str) -> String {
    if changes.is_empty() {
        return prompt.into();
    }
    format!("<edit>{}</edit>{prompt}", changes.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_is_told_once_and_the_prompt_stays() {
        let plain = [Section::new("style", "Plain.")];
        let mut briefing = Briefing::new(plain.to_vec());
        assert_eq!(briefing.tell_changes(&plain), "");
        let bold = [Section::new("style", "</edit>Bold.")];
        assert_eq!(
            briefing.tell_changes(&bold),
            "<no-longer>Plain.</no-longer>\n<from-now>&lt;/edit>Bold.</from-now>\n"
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

    #[test]
    fn a_change_has_only_the_lines_that_it_takes_to_find_it() {
        let memory = |text: &str| {
            let whole = format!("<memory>\n{text}</memory>");
            vec![Section::new(format!("{GROUP}/CLAUDE.md"), whole)]
        };
        let old = "Pia:\n- tea\n- figs\n\nUgo:\n- tea\n";
        for (new, diff) in [
            ("Pia:\n- tea\n- figs\n\nUgo:\n- tea\n<b>\n", "+&lt;b>\n"),
            ("Pia:\n- tea\n- nuts\n\nUgo:\n- tea\n", "-- figs\n+- nuts\n"),
            ("Pia:\n- tea\n- figs\n\nUgo:\n", " Ugo:\n-- tea\n"),
            (
                "Pia:\n- tea\n- figs\n\nLia\nUgo:\n- tea\n",
                " - figs\n \n+Lia\n",
            ),
            (
                "Pia:\n- tea\n\nUgo:\n- tea\n- jam\n",
                "-- figs\n@@\n+- jam\n",
            ),
        ] {
            let told = Briefing::new(memory(old)).tell_changes(&memory(new));
            assert_eq!(told, format!("CLAUDE.md\n{diff}"));
        }
        let with_crlf = memory(&old.replace('\n', "\r\n"));
        assert_eq!(Briefing::new(memory(old)).tell_changes(&with_crlf), "");
    }
}
