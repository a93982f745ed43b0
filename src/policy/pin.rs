//! Pinned arguments, as typed values at dotted paths.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

/// Pins as a config writes them: a table, nested for nested arguments.
pub type PinTable = Map<String, Value>;

/// Stands for the turn's chat inside a pinned string.
pub const CHAT_PLACEHOLDER: &str = "{chat}";

/// Each pinned argument's path, such as `["params", "chat_id"]`, and its value.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pins(pub BTreeMap<Vec<String>, Value>);

impl Pins {
    pub fn new(table: &PinTable) -> Self {
        let mut pins = BTreeMap::new();
        for (key, value) in table {
            match value {
                Value::Object(inner) if !inner.is_empty() => {
                    for (mut path, value) in Self::new(inner).0 {
                        path.insert(0, key.clone());
                        pins.insert(path, value);
                    }
                }
                _ => {
                    pins.insert(vec![key.clone()], value.clone());
                }
            }
        }
        Self(pins)
    }

    pub fn paths(&self) -> impl Iterator<Item = &[String]> {
        self.0.keys().map(Vec::as_slice)
    }

    /// Whether the argument at a dotted path is pinned.
    pub fn has(&self, dotted: &str) -> bool {
        self.paths().any(|path| path.join(".") == dotted)
    }
}

/// Whether a pinned value is empty. Servers read an empty value as "everything", so such a pin
/// restricts nothing.
pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty() || items.iter().any(is_empty),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Whether `{chat}` occurs in any string inside `value`.
pub fn uses_chat(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(CHAT_PLACEHOLDER),
        Value::Array(items) => items.iter().any(uses_chat),
        Value::Object(fields) => fields.values().any(uses_chat),
        _ => false,
    }
}

/// Returns `value` with each `{chat}` replaced by `chat`.
pub fn with_chat(value: &Value, chat: &str) -> Value {
    match value {
        Value::String(text) => text.replace(CHAT_PLACEHOLDER, chat).into(),
        Value::Array(items) => items.iter().map(|item| with_chat(item, chat)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, item)| (key.clone(), with_chat(item, chat)))
            .collect(),
        other => other.clone(),
    }
}
