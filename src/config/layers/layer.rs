//! One layer: its value, and the text that a diagnostic quotes from.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use serde_json::Value;

use super::{
    parse::{find_spans, parse},
    syntax::{Parsed, Spans, Syntax, SyntaxError},
};
use crate::{
    config::{
        diagnostics::Position,
        key::{self, Key},
        paths::working_dir,
        problem::EntryPart,
        secret_patterns::{obvious_credentials, possible_secret},
    },
    domain::text::one_line,
};

/// How much of a long line is quoted on each side of a position.
const CONTEXT_BYTES: usize = 100;

pub struct Layer {
    /// The file's path, or a name for a layer that is not a file.
    pub name: String,
    /// The directory that its relative paths start from. A preset has none.
    pub dir: Option<PathBuf>,
    /// Its keys. They start at the root of the config, also for a manifest.
    pub value: Value,
    /// The keys that hold a secret, which is never quoted.
    pub secret_keys: Vec<Key>,
    text: String,
    syntax: Syntax,
    /// The key in the config under which the keys in `text` belong.
    root: Key,
    /// If so, `secret_keys` may be incomplete.
    has_syntax_errors: bool,
    /// Built only when a position is asked for.
    index: OnceLock<TextIndex>,
}

struct TextIndex {
    spans: Spans,
    line_starts: Vec<usize>,
}

struct Line {
    /// Counted from 1.
    number: usize,
    /// Without the line break.
    bytes: Range<usize>,
}

impl Layer {
    /// A layer with no text, which has `value` at the key `root`.
    pub fn from_value(name: &str, dir: Option<PathBuf>, root: Key, value: Value) -> Self {
        Self {
            name: name.into(),
            dir,
            value: key::nest(&root, value),
            secret_keys: Vec::new(),
            text: String::new(),
            syntax: Syntax::Json,
            root,
            has_syntax_errors: false,
            index: OnceLock::new(),
        }
    }

    /// A layer that sets one key. `text` has the form `name=value`.
    pub fn from_assignment(name: &str, text: String, key: Key, value: Value) -> Self {
        Self {
            text,
            syntax: Syntax::Assignment,
            ..Self::from_value(name, Some(working_dir()), key, value)
        }
    }

    /// Reads as much of a file's text as can be read.
    pub fn parse(file: &Path, text: String, root: Key) -> (Self, Vec<SyntaxError>) {
        let Parsed {
            syntax,
            mut value,
            errors,
        } = parse(file, &text);
        // This key only tells an editor where the schema is.
        if let Some(table) = value.as_object_mut() {
            table.shift_remove("$schema");
        }
        // A preset's name is not an absolute path.
        let dir = if file.is_absolute() {
            file.parent().map(Into::into)
        } else {
            None
        };
        let layer = Self {
            text,
            syntax,
            has_syntax_errors: !errors.is_empty(),
            ..Self::from_value(&file.to_string_lossy(), dir, root, value)
        };
        (layer, errors)
    }

    /// Where `key` is written, or else the nearest table around it, or else the start of the text.
    pub fn place_of_key(&self, key: &[String], part: EntryPart) -> Position {
        self.place_of_bytes(self.span_of_key(key, part).unwrap_or(0..0))
    }

    pub fn place_of_bytes(&self, span: Range<usize>) -> Position {
        let text = &self.text;
        let start = text.floor_char_boundary(span.start);
        let line = self.line_at(start);

        let context_start = text.floor_char_boundary(start.saturating_sub(CONTEXT_BYTES));
        let context_end = text.floor_char_boundary(start + CONTEXT_BYTES);
        let quote_start = context_start.max(line.bytes.start);
        let quote_end = context_end.min(line.bytes.end);
        let end = text.floor_char_boundary(span.end).clamp(start, quote_end);

        let count_chars = |bytes: Range<usize>| text[bytes].chars().count();
        Position {
            file: self.name.clone(),
            line: line.number,
            column: count_chars(line.bytes.start..start) + 1,
            source: self.quote(quote_start..quote_end, &self.secret_spans(&line)),
            marked: count_chars(quote_start..start)..count_chars(quote_start..end),
        }
    }

    fn index(&self) -> &TextIndex {
        self.index.get_or_init(|| {
            let mut line_starts = vec![0];
            line_starts.extend(self.text.match_indices('\n').map(|(offset, _)| offset + 1));
            TextIndex {
                spans: find_spans(self.syntax, &self.text, &self.root),
                line_starts,
            }
        })
    }

    /// Where `key` is written, or else the nearest table around it.
    fn span_of_key(&self, key: &[String], part: EntryPart) -> Option<Range<usize>> {
        let entry = (1..=key.len())
            .rev()
            .find_map(|depth| self.index().spans.get(&key[..depth]))?;
        Some(match part {
            EntryPart::Name => entry.name.clone(),
            EntryPart::Value => entry.value.clone(),
        })
    }

    fn line_at(&self, offset: usize) -> Line {
        let starts = &self.index().line_starts;
        let number = starts.partition_point(|start| *start <= offset);
        let end = match starts.get(number) {
            Some(next_start) => next_start - 1,
            None => self.text.len(),
        };
        Line {
            number,
            bytes: starts[number - 1]..end,
        }
    }

    /// The bytes to mask when quoting from `line`.
    fn secret_spans(&self, line: &Line) -> Vec<Range<usize>> {
        let mut spans: Vec<_> = self
            .secret_keys
            .iter()
            .filter_map(|key| self.span_of_key(key, EntryPart::Value))
            .collect();
        if self.has_syntax_errors {
            spans.extend(possible_secret(&self.text, line.bytes.clone()));
        }
        spans.extend(obvious_credentials(&self.text, line.bytes.clone()));
        spans
    }

    /// A part of the text that is safe to print. Secrets and control characters are replaced one
    /// character at a time, so that the columns stay the same.
    fn quote(&self, bytes: Range<usize>, secret_spans: &[Range<usize>]) -> String {
        let mut quoted = String::new();
        for (offset, character) in self.text[bytes.clone()].char_indices() {
            let position = bytes.start + offset;
            if secret_spans.iter().any(|span| span.contains(&position)) {
                quoted.push('*');
            } else if character.is_control() {
                quoted.push(' ');
            } else {
                quoted.push(character);
            }
        }
        one_line(&quoted)
    }
}
