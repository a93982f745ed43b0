//! One layer: its value, and the text that a diagnostic quotes.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use serde_json::Value;

use super::parse::{
    Fault, Spans, {self},
};
use crate::config::{
    diagnostics::Place,
    inline,
    key::{
        Key, {self},
    },
};

/// How much of a long line is quoted on each side of a fault, in bytes.
const CONTEXT: usize = 100;

pub struct Layer {
    /// A path, or what the layer is instead.
    pub name: String,
    /// What its relative paths start from. A preset has none.
    pub dir: Option<PathBuf>,
    /// From the config's root, also in a manifest.
    pub value: Value,
    /// The keys that hold a secret, which is never quoted.
    pub hidden: Vec<Key>,
    text: String,
    syntax: Syntax,
    /// Where the text's own root lies in the config.
    root: Key,
    /// It did not parse, so nobody knows where its secrets are.
    garbled: bool,
    index: OnceLock<Index>,
}

#[derive(Clone, Copy)]
pub enum Syntax {
    Toml,
    Json,
    /// `name=value`, for the key `root`.
    Assignment,
}

struct Index {
    spans: Spans,
    line_starts: Vec<usize>,
}

impl Layer {
    pub fn new(
        name: String,
        dir: Option<PathBuf>,
        text: String,
        syntax: Syntax,
        root: Key,
        value: Value,
    ) -> Self {
        let value = key::nest(&root, value);
        Self {
            name,
            dir,
            value,
            hidden: vec![],
            text,
            syntax,
            root,
            garbled: false,
            index: OnceLock::new(),
        }
    }

    /// Parses a file's text: JSON by its extension, else TOML.
    pub fn parse(file: &Path, text: String, root: Key) -> (Self, Vec<Fault>) {
        let (syntax, (mut value, faults)) = match file.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("json") => {
                (Syntax::Json, parse::json(&text))
            }
            _ => (Syntax::Toml, parse::toml(&text)),
        };
        // This is how a JSON file names its schema to an editor.
        if let Some(table) = value.as_object_mut() {
            table.shift_remove("$schema");
        }
        let dir = file.parent().filter(|_| file.is_absolute()).map(Into::into);
        let layer = Self::new(file.display().to_string(), dir, text, syntax, root, value);
        (
            Self {
                garbled: !faults.is_empty(),
                ..layer
            },
            faults,
        )
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| Index {
            spans: match self.syntax {
                Syntax::Toml => parse::toml_spans(&self.text, &self.root),
                Syntax::Json => parse::json_spans(&self.text, &self.root),
                Syntax::Assignment => {
                    let equals = self.text.find('=').unwrap_or(0);
                    [(self.root.clone(), [0..equals, equals + 1..self.text.len()])].into()
                }
            },
            line_starts: [0]
                .into_iter()
                .chain(self.text.match_indices('\n').map(|(at, _)| at + 1))
                .collect(),
        })
    }

    /// Where `key` is written, or else the nearest table round it.
    fn span(&self, key: &[String], of_name: bool) -> Option<Range<usize>> {
        let spans = (1..=key.len())
            .rev()
            .find_map(|depth| self.index().spans.get(&key[..depth]))?;
        Some(spans[usize::from(!of_name)].clone())
    }

    pub fn place_of(&self, key: &[String], of_name: bool) -> Place {
        self.place(self.span(key, of_name).unwrap_or(0..0))
    }

    pub fn place(&self, span: Range<usize>) -> Place {
        let (text, starts) = (&self.text, &self.index().line_starts);
        let at = text.floor_char_boundary(span.start);
        let line = starts.partition_point(|start| *start <= at);
        let (start, end) = (
            starts[line - 1],
            starts.get(line).map_or(text.len(), |next| next - 1),
        );
        let from = text
            .floor_char_boundary(at.saturating_sub(CONTEXT))
            .max(start);
        let to = text.floor_char_boundary(at + CONTEXT).min(end);
        let mut masks: Vec<_> = self
            .hidden
            .iter()
            .filter_map(|key| self.span(key, false))
            .collect();
        masks.extend(
            self.garbled
                .then(|| inline::doubtful(text, start..end))
                .flatten(),
        );
        masks.extend(inline::evident(text, start..end));
        let shown = text[from..to].char_indices().map(|(offset, c)| match c {
            _ if masks.iter().any(|mask| mask.contains(&(from + offset))) => '*',
            _ if c.is_control() => ' ',
            _ => c,
        });
        let count = |range: Range<usize>| text[range].chars().count();
        let marked = count(from..at)..count(from..text.floor_char_boundary(span.end).clamp(at, to));
        let source = crate::domain::text::one_line(&shown.collect::<String>());
        Place {
            file: self.name.clone(),
            line,
            column: count(start..at) + 1,
            source,
            marked,
        }
    }
}
