//! `config show`

use serde_json::{Map, Value, json};

use super::{source, valid};
use crate::{
    cli::global::Global,
    config::{
        key::{
            Key, {self},
        },
        types::Config,
        {self},
    },
    domain::text::printable,
};

pub fn run(global: &Global) -> anyhow::Result<String> {
    let mut loaded = config::load(&source(global, None));
    let desired = valid(&mut loaded)?;
    let mut whole = serde_json::to_value(serde_json::from_value::<Config>(loaded.merged.clone())?)?;
    whole["daemon"]["state_dir"] = json!(desired.settings.state_dir);
    let origin = |key: &[String]| {
        loaded
            .origin(key)
            .map_or("default".into(), |place| place.to_string())
    };
    // Of the defaults, those that say something.
    let shown = |(key, value): &(Key, &Value)| {
        !value.is_null()
            && (key::get(&loaded.merged, key).is_some() || ![json!([]), json!({})].contains(value))
    };
    let values: Vec<_> = leaves(&[], &whole).into_iter().filter(shown).collect();
    let registered = desired
        .groups
        .values()
        .filter(|group| group.registered)
        .map(|group| {
            let mut keys = loaded
                .merged
                .get("registration")
                .cloned()
                .unwrap_or(json!({}));
            keys["chats"] = json!(group.chats);
            (group.name.to_string(), keys)
        });
    let registered: Map<_, _> = registered.collect();
    if global.json {
        let origins: Map<_, _> = values
            .iter()
            .map(|(key, _)| (key::dotted(key), origin(key).into()))
            .collect();
        return Ok(format!(
            "{:#}",
            json!({"config": whole, "origins": origins, "registered": registered})
        ));
    }
    let mut text = tables(&values, |key| format!("  # {}", origin(key)));
    for (name, keys) in &registered {
        text +=
            "\n# Registered from a chat. Commit this to declare it; it then inherits [defaults].";
        let values = leaves(&key::of(&["groups", name]), keys);
        text += &tables(
            &values
                .into_iter()
                .filter(|(_, value)| !value.is_null())
                .collect::<Vec<_>>(),
            |_| String::new(),
        );
    }
    Ok(printable(text.trim_start()))
}

/// Every value that is not a table with keys in it.
fn leaves<'a>(key: &[String], value: &'a Value) -> Vec<(Key, &'a Value)> {
    match value.as_object().filter(|table| !table.is_empty()) {
        Some(table) => table
            .iter()
            .flat_map(|(name, item)| leaves(&key::join(key, &[name]), item))
            .collect(),
        None => vec![(key.into(), value)],
    }
}

/// TOML with one table for each section, or for each name in it, and each value on one line.
fn tables(values: &[(Key, &Value)], note: impl Fn(&Key) -> String) -> String {
    let (mut text, mut open) = (String::new(), &[][..]);
    for (key, value) in values.iter().filter(|(key, _)| key.len() > 1) {
        let (table, rest) = key.split_at((key.len() - 1).min(2));
        if table != open {
            text += &format!("\n[{}]\n", key::dotted(table));
            open = table;
        }
        text += &format!("{} = {}{}\n", key::dotted(rest), inline(value), note(key));
    }
    text
}

/// JSON's strings, numbers and booleans are TOML's too.
fn inline(value: &Value) -> String {
    match value {
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(inline).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(table) if !table.is_empty() => {
            let given = table.iter().filter(|(_, item)| !item.is_null());
            let pairs = given.map(|(name, item)| {
                format!("{} = {}", key::dotted(&key::of(&[name])), inline(item))
            });
            format!("{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}
