//! Writes a config as TOML. The toml crate would leave in its strings what steers a terminal.

use serde_json::Value;

use crate::domain::{names::Name, text::one_line};

/// Sections that hold a table for each name.
const NAMED: [&str; 4] = ["models", "skills", "scopes", "groups"];

pub fn toml(config: &Value) -> String {
    let mut text = String::from("# Imported from the TypeScript NonnaClaw.\n");
    for (section, keys) in entries(config) {
        let tables = match NAMED.contains(&&*section) {
            true => entries(keys)
                .map(|(name, keys)| (format!("{section}.{name}"), keys))
                .collect(),
            false => vec![(section, keys)],
        };
        for (header, keys) in tables {
            let lines = lines(keys);
            if !lines.is_empty() || header.contains('.') {
                text += &format!("\n[{header}]\n{}", lines.concat());
            }
        }
    }
    text
}

/// Each key as TOML writes it, less those with nothing to say.
fn entries(table: &Value) -> impl Iterator<Item = (String, &Value)> {
    let key = |key: &str| {
        if key.parse::<Name>().is_ok() {
            key.into()
        } else {
            inline(&key.into())
        }
    };
    let says =
        |value: &Value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty());
    table
        .as_object()
        .into_iter()
        .flatten()
        .filter(move |(_, value)| says(value))
        .map(move |(k, v)| (key(k), v))
}

/// A table that holds only tables becomes dotted keys.
fn lines(table: &Value) -> Vec<String> {
    let of_entry = |(key, value): (String, &Value)| match value.as_object() {
        Some(inner) if inner.values().all(Value::is_object) => lines(value)
            .into_iter()
            .map(|line| format!("{key}.{line}"))
            .collect(),
        _ => vec![format!("{key} = {}\n", inline(value))],
    };
    entries(table).flat_map(of_entry).collect()
}

fn inline(value: &Value) -> String {
    match value {
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(inline).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(_) => {
            let fields: Vec<_> = entries(value)
                .map(|(key, value)| format!("{key} = {}", inline(value)))
                .collect();
            format!("{{ {} }}", fields.join(", "))
        }
        // JSON's escapes are TOML's too.
        _ => {
            let escape = |c: char| match c.to_string() {
                plain if one_line(&plain) == plain => plain,
                _ => format!("\\u{:04x}", u32::from(c)),
            };
            value.to_string().chars().map(escape).collect()
        }
    }
}
