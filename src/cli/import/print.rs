//! Writes a config as TOML. The toml crate is not used, because it would leave characters in its
//! strings that can control a terminal.

use serde_json::Value;

use crate::domain::{names::Name, text::one_line};

/// The sections that hold one table for each name.
const NAMED_SECTIONS: [&str; 4] = ["models", "skills", "scopes", "groups"];

pub fn toml(config: &Value) -> String {
    let mut text = String::from("# Imported from the TypeScript NonnaClaw.\n");
    for (section, content) in entries(config) {
        if NAMED_SECTIONS.contains(&section.as_str()) {
            // A named table is written even if it is empty, because its header declares the name.
            for (name, table) in entries(content) {
                text += &format!("\n[{section}.{name}]\n{}", lines(table).concat());
            }
        } else {
            let body = lines(content).concat();
            if !body.is_empty() {
                text += &format!("\n[{section}]\n{body}");
            }
        }
    }
    text
}

/// A table's entries, with each key as TOML writes it. Nulls and empty lists are left out.
fn entries(table: &Value) -> impl Iterator<Item = (String, &Value)> {
    table
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !is_unset(value))
        .map(|(key, value)| (format_key(key), value))
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

fn format_key(key: &str) -> String {
    if key.parse::<Name>().is_ok() {
        key.to_owned()
    } else {
        format_scalar(&Value::from(key))
    }
}

/// The `key = value` lines of a table. An inner table that holds only tables becomes dotted keys.
fn lines(table: &Value) -> Vec<String> {
    let mut result = vec![];
    for (key, value) in entries(table) {
        let holds_only_tables = value
            .as_object()
            .is_some_and(|inner| inner.values().all(Value::is_object));
        if holds_only_tables {
            result.extend(lines(value).iter().map(|line| format!("{key}.{line}")));
        } else {
            result.push(format!("{key} = {}\n", format_inline(value)));
        }
    }
    result
}

fn format_inline(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(format_inline).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(_) => {
            let fields: Vec<_> = entries(value)
                .map(|(key, value)| format!("{key} = {}", format_inline(value)))
                .collect();
            format!("{{ {} }}", fields.join(", "))
        }
        _ => format_scalar(value),
    }
}

/// Writes the value as JSON, whose escapes are valid in TOML too.
fn format_scalar(value: &Value) -> String {
    value.to_string().chars().map(escape_if_unsafe).collect()
}

fn escape_if_unsafe(character: char) -> String {
    let text = character.to_string();
    if one_line(&text) == text {
        text
    } else {
        format!("\\u{:04x}", u32::from(character))
    }
}
