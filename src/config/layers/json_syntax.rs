//! Parses JSON, and finds where each key is written.

use std::{collections::HashSet, ops::Range};

use indexmap::IndexMap;
use regex::{Match, Regex};
use serde_json::{Map, Value, value::RawValue};

use super::syntax::{EntrySpan, MAX_NESTING, Parsed, Spans, Syntax, SyntaxError, too_deep_message};
use crate::config::key;

/// Matches a string. If it is a key, the match goes on over the colon, up to the value.
const STRING_PATTERN: &str = r#""([^"\\]|\\.)*"(\s*:\s*)?"#;

/// Parses a document. After an error, the value is an empty table.
pub fn parse(text: &str) -> Parsed {
    let syntax = Syntax::Json;
    match parse_object(text) {
        Ok(value) => Parsed {
            syntax,
            value,
            errors: Vec::new(),
        },
        Err(error) => Parsed {
            syntax,
            value: Map::new().into(),
            errors: vec![error],
        },
    }
}

fn parse_object(text: &str) -> Result<Value, SyntaxError> {
    let value = serde_json::from_str(text).map_err(|error| convert_error(text, &error))?;
    if nesting_depth(&value) > MAX_NESTING {
        return Err(error_at(0, &too_deep_message()));
    }
    if !value.is_object() {
        return Err(error_at(0, "the file must hold one JSON object"));
    }
    if let Some(offset) = find_repeated_key(text, &value) {
        return Err(error_at(offset, "this key is repeated further on"));
    }
    Ok(value)
}

fn error_at(offset: usize, message: &str) -> SyntaxError {
    SyntaxError {
        span: offset..offset,
        message: message.into(),
    }
}

/// Turns serde's line and column into an offset, and takes them out of its message.
fn convert_error(text: &str, error: &serde_json::Error) -> SyntaxError {
    let earlier_lines = text
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1));
    let line_start: usize = earlier_lines.map(str::len).sum();
    let offset = line_start + error.column().saturating_sub(1);
    let full_message = error.to_string();
    let message = full_message.split(" at line ").next().unwrap_or_default();
    error_at(offset, message)
}

/// The offset of a key that a later one replaced. serde_json keeps the last of two equal keys, and
/// does not report it.
fn find_repeated_key(text: &str, value: &Value) -> Option<usize> {
    let strings = Regex::new(STRING_PATTERN).ok()?;
    let is_key = |string: &Match| !string.as_str().ends_with('"');
    if strings.find_iter(text).filter(is_key).count() == count_keys(value) {
        return None;
    }
    let kept_value_starts: HashSet<_> = find_spans(text, &[])
        .into_values()
        .map(|entry| entry.value.start)
        .collect();
    let mut written_keys = strings.find_iter(text).filter(is_key);
    let replaced = written_keys.find(|key| !kept_value_starts.contains(&key.end()))?;
    Some(replaced.start())
}

fn count_keys(value: &Value) -> usize {
    let own = value.as_object().map_or(0, Map::len);
    let nested: usize = children(value).map(count_keys).sum();
    own + nested
}

fn nesting_depth(value: &Value) -> usize {
    let depths = children(value).map(|child| nesting_depth(child) + 1);
    depths.max().unwrap_or(0)
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let list_items = value.as_array().into_iter().flatten();
    let table_values = value.as_object().into_iter().flat_map(Map::values);
    list_items.chain(table_values)
}

pub fn find_spans(text: &str, root: &[String]) -> Spans {
    let mut spans = Spans::new();
    let mut pending = vec![(root.to_vec(), text)];
    while let Some((parent_key, parent_text)) = pending.pop() {
        for (part, child) in raw_children(parent_text) {
            // A raw value is a slice of `text`, so its address gives its offset.
            let child_text = child.get();
            let start = child_text.as_ptr().addr() - text.as_ptr().addr();
            let value = start..start + child_text.len();
            let name = find_name_before(&text[..start], &part).unwrap_or(value.clone());
            let key = key::join(&parent_key, &[&part]);
            spans.insert(key.clone(), EntrySpan { name, value });
            pending.push((key, child_text));
        }
    }
    spans
}

/// The unparsed values in a table or a list, each with its name or index.
fn raw_children(json: &str) -> IndexMap<String, &RawValue> {
    if let Ok(table) = serde_json::from_str(json) {
        return table;
    }
    let list: Vec<_> = serde_json::from_str(json).unwrap_or_default();
    list.into_iter()
        .enumerate()
        .map(|(index, item)| (index.to_string(), item))
        .collect()
}

/// The bytes of `"name"`, if the text before a value ends with it and a colon.
fn find_name_before(text_before_value: &str, name: &str) -> Option<Range<usize>> {
    let up_to_name_end = text_before_value.trim_end().strip_suffix(':')?.trim_end();
    let up_to_name_start = up_to_name_end.strip_suffix(&format!("\"{name}\""))?;
    Some(up_to_name_start.len()..up_to_name_end.len())
}
