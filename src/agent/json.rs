//! Reads JSON from other programs, in which any field may be missing or have another type.

use serde_json::Value;

/// The string, or an empty one if the value is not a string.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of the array, or none if the value is not an array.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds `text` to a string. A value of another type counts as an empty string.
pub fn append(value: &mut Value, text: &str) {
    match value {
        Value::String(string) => *string += text,
        other => *other = text.into(),
    }
}
