//! Parses TOML into JSON values, and finds where each key is written.

use std::ops::Range;

use serde_json::{Map, Number, Value};
use toml::de::{DeTable, DeValue};

use super::syntax::{EntrySpan, MAX_NESTING, Parsed, Spans, Syntax, SyntaxError, too_deep_message};
use crate::config::key;

/// Parses a document, and goes on after an error.
pub fn parse(text: &str) -> Parsed {
    let (document, parser_errors) = DeTable::parse_recoverable(text);
    let mut errors = parser_errors
        .iter()
        .map(|error| SyntaxError {
            span: error.span().unwrap_or(0..0),
            message: error.message().into(),
        })
        .collect();
    let value = to_json(DeValue::Table(document.into_inner()), 0..0, 0, &mut errors);
    Parsed {
        syntax: Syntax::Toml,
        value,
        errors,
    }
}

/// Parses one value, such as `["a", "b"]`.
pub fn parse_value(text: &str) -> Option<Value> {
    let toml_value = DeValue::parse(text).ok()?.into_inner();
    let mut errors = Vec::new();
    let value = to_json(toml_value, 0..0, 0, &mut errors);
    errors.is_empty().then_some(value)
}

/// A value that cannot be converted becomes null, and adds to `errors`.
fn to_json(
    value: DeValue,
    span: Range<usize>,
    depth: usize,
    errors: &mut Vec<SyntaxError>,
) -> Value {
    try_to_json(value, depth, errors).unwrap_or_else(|message| {
        errors.push(SyntaxError { span, message });
        Value::Null
    })
}

fn try_to_json(
    value: DeValue,
    depth: usize,
    errors: &mut Vec<SyntaxError>,
) -> Result<Value, String> {
    if depth > MAX_NESTING {
        return Err(too_deep_message());
    }
    match value {
        DeValue::String(text) => Ok(text.into()),
        DeValue::Boolean(boolean) => Ok(boolean.into()),
        DeValue::Datetime(time) => Ok(time.to_string().into()),
        DeValue::Integer(digits) => match i64::from_str_radix(digits.as_str(), digits.radix()) {
            Ok(number) => Ok(number.into()),
            Err(_) => Err("this integer does not fit in 64 bits".into()),
        },
        DeValue::Float(digits) => match digits.as_str().parse().ok().and_then(Number::from_f64) {
            Some(number) => Ok(number.into()),
            None => Err("this number is not finite".into()),
        },
        DeValue::Array(items) => {
            let mut list = Vec::with_capacity(items.len());
            for item in items {
                let span = item.span();
                list.push(to_json(item.into_inner(), span, depth + 1, errors));
            }
            Ok(list.into())
        }
        DeValue::Table(entries) => {
            let mut table = Map::with_capacity(entries.len());
            for (name, item) in entries {
                let span = item.span();
                let value = to_json(item.into_inner(), span, depth + 1, errors);
                table.insert(name.into_inner().into(), value);
            }
            Ok(table.into())
        }
    }
}

pub fn find_spans(text: &str, root: &[String]) -> Spans {
    let (document, _) = DeTable::parse_recoverable(text);
    let document = DeValue::Table(document.into_inner());
    let mut spans = Spans::new();
    let mut pending = vec![(root.to_vec(), &document)];
    while let Some((parent_key, parent)) = pending.pop() {
        for (name, item) in parent.as_table().into_iter().flatten() {
            let key = key::join(&parent_key, &[name.get_ref()]);
            let entry = EntrySpan {
                name: name.span(),
                value: item.span(),
            };
            spans.insert(key.clone(), entry);
            pending.push((key, item.get_ref()));
        }
        for (index, item) in parent.as_array().into_iter().flatten().enumerate() {
            let key = key::join(&parent_key, &[&index.to_string()]);
            let entry = EntrySpan {
                name: item.span(),
                value: item.span(),
            };
            spans.insert(key.clone(), entry);
            pending.push((key, item.get_ref()));
        }
    }
    spans
}
