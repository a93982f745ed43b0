//! `nonnaclaw config show`.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::loading::{source_for, take_desired};
use crate::{
    cli::global::Global,
    config::{
        self,
        desired::Desired,
        key::{self, Key},
        types::Config,
    },
    domain::text::printable,
};

/// A table's header has at most this many parts, as in `[groups.main]`.
const MAX_HEADER_PARTS: usize = 2;

/// A value that has no keys below it.
struct Leaf<'a> {
    key: Key,
    value: &'a Value,
}

pub fn run(global: &Global) -> Result<String> {
    let mut loaded = config::load(&source_for(global, None));
    let desired = take_desired(&mut loaded)?;
    let complete = with_defaults(&loaded.merged, &desired)?;
    let mut shown = leaves(&[], &complete);
    shown.retain(|leaf| !is_empty_default(leaf, &loaded.merged));
    let registered = registered_groups(&loaded.merged, &desired);

    if global.json {
        let origins: Map<_, _> = shown
            .iter()
            .map(|leaf| {
                (
                    key::dotted(&leaf.key),
                    loaded.describe_origin(&leaf.key).into(),
                )
            })
            .collect();
        let report = json!({"config": complete, "origins": origins, "registered": registered});
        return Ok(format!("{report:#}"));
    }

    let mut text = format_tables(&shown, |key| format!("  # {}", loaded.describe_origin(key)));
    for (name, table) in &registered {
        text +=
            "\n# Registered from a chat. Commit this to declare it; it then inherits [defaults].";
        let group_leaves = leaves(&key::of(&["groups", name]), table);
        text += &format_tables(&group_leaves, |_| String::new());
    }
    Ok(printable(text.trim_start()))
}

/// The merged config, with the default filled in for every key that it does not set.
fn with_defaults(merged: &Value, desired: &Desired) -> Result<Value> {
    let typed: Config = serde_json::from_value(merged.clone())?;
    let mut complete = serde_json::to_value(typed)?;
    complete["daemon"]["state_dir"] = json!(desired.settings.state_dir);
    Ok(complete)
}

/// Whether this is an empty list or table that the user did not write.
fn is_empty_default(leaf: &Leaf, merged: &Value) -> bool {
    let is_empty = *leaf.value == json!([]) || *leaf.value == json!({});
    is_empty && key::get(merged, &leaf.key).is_none()
}

/// For each group that was registered from a chat, the table that would declare it.
fn registered_groups(merged: &Value, desired: &Desired) -> Map<String, Value> {
    let mut tables = Map::new();
    for group in desired.groups.values().filter(|group| group.registered) {
        let mut table = merged.get("registration").cloned().unwrap_or(json!({}));
        table["chats"] = json!(group.chats);
        tables.insert(group.name.to_string(), table);
    }
    tables
}

/// Every leaf of `value` that is not null. `key` is the key of `value` itself.
fn leaves<'a>(key: &[String], value: &'a Value) -> Vec<Leaf<'a>> {
    match value {
        Value::Null => vec![],
        Value::Object(table) if !table.is_empty() => table
            .iter()
            .flat_map(|(name, item)| leaves(&key::join(key, &[name]), item))
            .collect(),
        _ => vec![Leaf {
            key: key.into(),
            value,
        }],
    }
}

/// TOML with one table for each section, or for each name in a section. Every value is on one line,
/// followed by the `comment` for its key.
fn format_tables(leaves: &[Leaf], comment: impl Fn(&Key) -> String) -> String {
    let mut text = String::new();
    let mut current_header: &[String] = &[];
    for Leaf { key, value } in leaves {
        // A leaf at the top level belongs to no table.
        if key.len() <= 1 {
            continue;
        }
        let (header, rest) = key.split_at((key.len() - 1).min(MAX_HEADER_PARTS));
        if header != current_header {
            text += &format!("\n[{}]\n", key::dotted(header));
            current_header = header;
        }
        text += &format!(
            "{} = {}{}\n",
            key::dotted(rest),
            format_inline(value),
            comment(key)
        );
    }
    text
}

fn format_inline(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(format_inline).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(table) if !table.is_empty() => {
            let fields: Vec<_> = table
                .iter()
                .filter(|(_, item)| !item.is_null())
                .map(|(name, item)| format_field(name, item))
                .collect();
            format!("{{ {} }}", fields.join(", "))
        }
        // JSON's strings, numbers and booleans are valid in TOML too.
        other => other.to_string(),
    }
}

fn format_field(name: &str, value: &Value) -> String {
    let quoted_name = key::dotted(&key::of(&[name]));
    format!("{quoted_name} = {}", format_inline(value))
}
