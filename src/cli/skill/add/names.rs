//! Chooses names for new skills and their variables, which the config does not use yet.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::Value;

use crate::domain::names::{Name, TERMINAL};

/// A scope's name is part of each of its tools' names, whose length models limit.
const MAX_NAME_LENGTH: usize = 24;

/// These words say nothing about which server it is.
const COMMON_WORDS: [&str; 4] = ["mcp", "server", "modelcontextprotocol", "nonnaclaw"];

pub struct TakenNames {
    skills_and_scopes: HashSet<String>,
    variables: HashSet<String>,
}

impl TakenNames {
    /// `merged` is null if there is no config yet.
    pub fn of_config(merged: &Value) -> Self {
        let tables = ["skills", "scopes"].map(|table| merged[table].as_object());
        let names = tables.into_iter().flatten().flat_map(|table| table.keys());
        let mut variables = HashSet::new();
        collect_variables(merged, &mut variables);
        Self {
            skills_and_scopes: names.cloned().chain([TERMINAL.into()]).collect(),
            variables,
        }
    }

    /// A name from the first of `sources` that has a word of its own.
    pub fn skill<'a>(&mut self, sources: impl IntoIterator<Item = &'a str>) -> Result<Name> {
        let mut names = sources.into_iter().map(|source| {
            let source = source.to_lowercase();
            let own: Vec<_> = words(&source)
                .filter(|word| !COMMON_WORDS.contains(word))
                .collect();
            own.join("-")
        });
        let mut name = names
            .find(|name| !name.is_empty())
            .unwrap_or("server".into());
        name.truncate(MAX_NAME_LENGTH);
        Ok(take(&mut self.skills_and_scopes, name.trim_end_matches('-'), '-').parse()?)
    }

    /// The daemon's variable for a skill's variable or header `key`. It starts as the skill's name
    /// does, and is not in use, so that a README cannot ask for another's secret by its name.
    pub fn variable(&mut self, skill: &str, key: &str) -> String {
        let first_word = words(skill).next().unwrap_or_default();
        let is_own = words(key).count() > 1
            && words(key)
                .next()
                .is_some_and(|word| word.eq_ignore_ascii_case(first_word));
        let prefix = if is_own { "" } else { skill };
        let mut name = Vec::from_iter(words(prefix).chain(words(key))).join("_");
        if name.starts_with(|c: char| c.is_ascii_digit()) {
            name.insert(0, '_');
        }
        take(&mut self.variables, &name.to_uppercase(), '_')
    }
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
}

/// `name`, with a number after it if it is taken.
fn take(taken: &mut HashSet<String>, name: &str, separator: char) -> String {
    let mut candidate = name.to_owned();
    let mut number = 1;
    while !taken.insert(candidate.clone()) {
        number += 1;
        candidate = format!("{name}{separator}{number}");
    }
    candidate
}

/// Adds the `NAME` of each `{ env = "NAME" }`.
fn collect_variables(value: &Value, variables: &mut HashSet<String>) {
    variables.extend(value["env"].as_str().map(String::from));
    for inner in value
        .as_object()
        .into_iter()
        .flat_map(|table| table.values())
    {
        collect_variables(inner, variables);
    }
}
