//! Collects what is wrong with a config, by key. Line numbers are looked up later, and only if
//! there is a problem.

use std::{
    collections::BTreeSet,
    mem,
    path::{Path, PathBuf},
};

use indexmap::IndexSet;

use super::{
    diagnostics::Severity,
    key::{self, Key},
    suggest::did_you_mean,
};
use crate::domain::names::Name;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Problem {
    pub severity: Severity,
    pub key: Key,
    pub message: String,
    pub fix: Option<String>,
    pub points_at: EntryPart,
    /// The index of the layer to point into. By default it is the highest layer that has the key.
    pub layer: Option<usize>,
    /// The place to point to, if that is in a file which the key names.
    pub file_line: Option<FileLine>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct FileLine {
    pub file: PathBuf,
    pub number: usize,
    pub text: String,
}

/// One side of `name = value`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum EntryPart {
    Name,
    Value,
}

impl Problem {
    pub fn fix(&mut self, fix: impl Into<String>) -> &mut Self {
        self.fix = Some(fix.into());
        self
    }

    /// Says that the key's name is wrong, and not its value.
    pub fn point_at_name(&mut self) -> &mut Self {
        self.points_at = EntryPart::Name;
        self
    }

    /// `line` is counted from 1, in `text`, which the file holds.
    pub fn point_into_file(&mut self, file: &Path, text: &str, line: usize) -> &mut Self {
        let text = text.lines().nth(line.saturating_sub(1));
        self.file_line = Some(FileLine {
            file: file.into(),
            number: line,
            text: text.unwrap_or_default().into(),
        });
        self
    }

    pub fn point_into_layer(&mut self, layer: usize) -> &mut Self {
        self.layer = Some(layer);
        self
    }
}

#[derive(Default)]
pub struct Problems {
    found: Vec<Problem>,
    /// Values of the wrong shape. They were left out, so that the rest could still be checked.
    left_out: BTreeSet<Key>,
    /// The lists from which an item was left out.
    shortened_lists: BTreeSet<Key>,
    /// How many of `found` were found before anything was left out.
    found_before_leaving_out: usize,
    /// Secrets that were reported, and then replaced with a placeholder.
    hidden_secrets: BTreeSet<Key>,
}

impl Problems {
    pub fn error(&mut self, key: &[impl AsRef<str>], message: impl Into<String>) -> &mut Problem {
        self.add(Severity::Error, key, message.into())
    }

    pub fn warn(&mut self, key: &[impl AsRef<str>], message: impl Into<String>) -> &mut Problem {
        self.add(Severity::Warning, key, message.into())
    }

    pub fn add(
        &mut self,
        severity: Severity,
        key: &[impl AsRef<str>],
        message: String,
    ) -> &mut Problem {
        let index = self.found.len();
        self.found.push(Problem {
            severity,
            key: self.key_as_written(key::of(key)),
            message,
            fix: None,
            points_at: EntryPart::Value,
            layer: None,
            file_line: None,
        });
        &mut self.found[index]
    }

    /// Reports that `table` lacks the required key `name`.
    pub fn missing_key(&mut self, table: &[impl AsRef<str>], name: &str, example: &str) {
        self.error(&key::join(table, &[name]), "this key is required")
            .fix(format!("add `{name} = {example}`"));
    }

    /// Reports that the value at `key` names something that is not declared. `kind` is a word such
    /// as "skill".
    pub fn undeclared<'a>(
        &mut self,
        key: &[impl AsRef<str>],
        kind: &str,
        name: &str,
        declared: impl IntoIterator<Item = &'a Name>,
    ) {
        let suggestion = did_you_mean(name, declared.into_iter().map(|name| &**name));
        let fix = suggestion.unwrap_or_else(|| format!("declare it as [{kind}s.{name}]"));
        self.error(key, format!("there is no {kind} `{name}`"))
            .fix(fix);
    }

    pub fn is_left_out(&self, key: &[&str]) -> bool {
        self.left_out.contains(&key::of(key))
    }

    /// Records that all later checks see the config without these values.
    pub fn record_left_out(&mut self, left_out: BTreeSet<Key>, shortened_lists: BTreeSet<Key>) {
        self.left_out = left_out;
        self.shortened_lists = shortened_lists;
        self.found_before_leaving_out = self.found.len();
    }

    /// Records that all later checks see a placeholder at `key`.
    pub fn record_hidden_secret(&mut self, key: Key) {
        self.hidden_secrets.insert(key);
    }

    /// Each problem once, without those that only follow from a value that was left out or hidden.
    pub fn into_root_causes(mut self) -> impl Iterator<Item = Problem> {
        let mut causes = IndexSet::new();
        for (index, problem) in mem::take(&mut self.found).into_iter().enumerate() {
            let found_after_leaving_out = index >= self.found_before_leaving_out;
            if found_after_leaving_out && self.follows_from_leaving_out(&problem) {
                continue;
            }
            if !self.is_about_placeholder(&problem) {
                causes.insert(problem);
            }
        }
        causes.into_iter()
    }

    fn follows_from_leaving_out(&self, problem: &Problem) -> bool {
        if problem.severity == Severity::Warning {
            // A key that seems to have no effect may well have one once the shape is right.
            return !self.left_out.is_empty();
        }
        let key = &problem.key;
        let is_inside_left_out = (1..=key.len()).any(|depth| self.left_out.contains(&key[..depth]));
        // The keys below a key come right after it in the set's order.
        let next_left_out = self.left_out.range(key.clone()..).next();
        let contains_left_out = next_left_out.is_some_and(|next| next.starts_with(key));
        is_inside_left_out || contains_left_out
    }

    /// Only the report of the secret itself names a layer.
    fn is_about_placeholder(&self, problem: &Problem) -> bool {
        problem.layer.is_none() && self.hidden_secrets.contains(&problem.key)
    }

    /// Leaving an item out of a list moved the later items up. This puts the indexes in `key` back
    /// to what they are in the file.
    fn key_as_written(&self, mut key: Key) -> Key {
        for depth in 0..key.len() {
            let list = &key[..depth];
            if self.shortened_lists.contains(list)
                && let Ok(index) = key[depth].parse()
            {
                key[depth] = self.index_as_written(list, index).to_string();
            }
        }
        key
    }

    fn index_as_written(&self, list: &[String], index: usize) -> usize {
        let was_kept = |written: &usize| {
            let item = key::join(list, &[&written.to_string()]);
            !self.left_out.contains(&item)
        };
        (0..).filter(was_kept).nth(index).unwrap_or(index)
    }
}
