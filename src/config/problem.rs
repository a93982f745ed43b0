//! What is wrong with a config, by key. Lines are looked up later, and only if there is any.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use super::key::{
    Key, {self},
};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Problem {
    pub error: bool,
    pub key: Key,
    pub message: String,
    pub fix: Option<String>,
    /// The fault is in the key's name, not in its value.
    pub in_name: bool,
    /// The layer to point into, if not the highest that has the key.
    pub layer: Option<usize>,
}

#[derive(Default)]
pub struct Problems {
    pub found: Vec<Problem>,
    /// Values that were left out for their shape, so that the rest could be read for meaning.
    pub left_out: BTreeSet<Key>,
    /// Secrets, which were reported as such and then replaced.
    pub hidden: BTreeSet<Key>,
    /// The lists that this shortened.
    pub shortened: BTreeSet<Key>,
    /// How many of `found` are about shape, and so came before any about meaning.
    pub of_shape: usize,
}

impl Problems {
    pub fn error(&mut self, key: &[impl AsRef<str>], message: impl Into<String>) -> &mut Problem {
        self.add(true, key, message.into())
    }

    pub fn warn(&mut self, key: &[impl AsRef<str>], message: impl Into<String>) -> &mut Problem {
        self.add(false, key, message.into())
    }

    pub fn add(&mut self, error: bool, key: &[impl AsRef<str>], message: String) -> &mut Problem {
        let (key, at) = (self.as_written(key::of(key)), self.found.len());
        self.found.push(Problem {
            error,
            key,
            message,
            fix: None,
            in_name: false,
            layer: None,
        });
        &mut self.found[at]
    }

    /// Leaving an item out of a list moved the later ones up.
    fn as_written(&self, mut key: Key) -> Key {
        for depth in 0..key.len() {
            let Some(index) = key[depth]
                .parse()
                .ok()
                .filter(|_| self.shortened.contains(&key[..depth]))
            else {
                continue;
            };
            let kept = |at: &usize| {
                !self
                    .left_out
                    .contains(&key::join(&key[..depth], &[&at.to_string()]))
            };
            key[depth] = (0..).filter(kept).nth(index).unwrap_or(index).to_string();
        }
        key
    }

    /// Each problem once, without those that only follow from a value having been left out.
    pub fn into_causes(self) -> impl Iterator<Item = Problem> {
        let Self {
            found,
            left_out,
            hidden,
            of_shape,
            ..
        } = self;
        let follows = move |problem: &Problem| {
            let within =
                (1..=problem.key.len()).any(|depth| left_out.contains(&problem.key[..depth]));
            let holds = left_out
                .range(problem.key.clone()..)
                .next()
                .is_some_and(|key| key.starts_with(&problem.key));
            // What is said to have no effect may well have one, once the shape is right.
            within || holds || (!problem.error && !left_out.is_empty())
        };
        let causes = found
            .into_iter()
            .enumerate()
            .filter(|(at, problem)| *at < of_shape || !follows(problem));
        let causes =
            causes.filter(|(_, problem)| problem.layer.is_some() || !hidden.contains(&problem.key));
        causes
            .map(|(_, problem)| problem)
            .collect::<IndexSet<_>>()
            .into_iter()
    }

    /// Reports a key that has no default.
    pub fn missing(&mut self, table: &[impl AsRef<str>], name: &str, example: &str) {
        self.error(&key::join(table, &[name]), "this key is required")
            .fix(format!("add `{name} = {example}`"));
    }

    /// Reports a name that nothing declares.
    pub fn dangling<'a, N: std::ops::Deref<Target = str> + 'a>(
        &mut self,
        key: &[impl AsRef<str>],
        kind: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a N>,
    ) {
        let fix = did_you_mean(name, known.into_iter().map(|name| &**name));
        self.error(key, format!("there is no {kind} `{name}`"))
            .fix(fix.unwrap_or_else(|| format!("declare it as [{kind}s.{name}]")));
    }
}

impl Problem {
    pub fn fix(&mut self, fix: impl Into<String>) -> &mut Self {
        self.fix = Some(fix.into());
        self
    }
}

pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = crate::domain::text::clip(typed, 64).to_lowercase();
    let scored = known
        .into_iter()
        .map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name));
    let (distance, name) = scored.min()?;
    (distance < typed.len() && distance <= (name.len().max(typed.len()) / 3).max(1)).then_some(name)
}

pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    closest(typed, known).map(|name| format!("did you mean `{name}`?"))
}
