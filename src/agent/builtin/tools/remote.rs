//! Fits MCP's tools and results to what the model APIs take.

use serde_json::{Value, json, value::RawValue};

use crate::agent::{builtin::conversation::Content, image::Image};

/// A name of at most 64 letters, digits, `_` and `-` that is not yet `taken`.
pub fn name(original: &str, taken: impl Fn(&str) -> bool) -> String {
    let valid = |c: char| {
        if c.is_ascii_alphanumeric() || c == '-' {
            c
        } else {
            '_'
        }
    };
    let stem: String = original.chars().map(valid).take(64).collect();
    let (mut name, mut number) = (stem.clone(), 1);
    while name.is_empty() || taken(&name) {
        number += 1;
        name = format!("{stem:.58}_{number}");
    }
    name
}

/// The APIs want a plain object at the top, and refuse the whole request over one tool without it.
pub fn schema(schema: Value) -> Value {
    let mut schema = if let Value::Object(schema) = schema {
        schema
    } else {
        Default::default()
    };
    schema.retain(|key, _| {
        !["$schema", "oneOf", "anyOf", "allOf", "enum", "not"].contains(&key.as_str())
    });
    schema.insert("type".into(), "object".into());
    schema.entry("properties").or_insert(json!({}));
    schema.into()
}

/// A result's content, and whether it is a failure.
pub fn content(result: &RawValue) -> anyhow::Result<(Content, bool)> {
    let result: Value = serde_json::from_str(result.get())?;
    let (mut parts, mut images) = (Vec::new(), Vec::new());
    for block in result["content"].as_array().into_iter().flatten() {
        let inner = block.get("resource").unwrap_or(block);
        let binary = inner["data"].as_str().or(inner["blob"].as_str());
        parts.push(
            match (inner["text"].as_str(), binary.map(Image::from_base64)) {
                (Some(text), _) => text.into(),
                (None, Some(Some(image))) => {
                    images.push(image);
                    "[an image]".into()
                }
                (None, Some(None)) => {
                    format!("[data of type {} that cannot be shown]", inner["mimeType"])
                }
                (None, None) => block.to_string(),
            },
        );
    }
    if parts.is_empty() {
        parts.extend(result.get("structuredContent").map(Value::to_string));
    }
    Ok((
        Content {
            text: parts.join("\n"),
            images,
        },
        result["isError"] == true,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_made_valid_and_unique() {
        assert_eq!(name("site__issues.list", |_| false), "site__issues_list");
        assert_eq!(name("a.b", |name| name == "a_b"), "a_b_2");
        assert_eq!(
            name(&"x".repeat(99), |name| name.len() == 64),
            format!("{}_2", "x".repeat(58))
        );
    }

    #[test]
    fn a_schema_becomes_a_plain_object() {
        assert_eq!(
            schema(json!({"anyOf": []})),
            json!({"type": "object", "properties": {}})
        );
    }
}
