//! Reads which arguments a tool's JSON schema declares.

use serde_json::{Map, Value};

/// A server's schema is outside input, and references may loop or fan out.
const MAX_PARTS: usize = 64;

/// `node` and all that it is made of, through `$ref`, `allOf`, `anyOf` and `oneOf`.
fn parts<'a>(root: &'a Value, node: &'a Value) -> Vec<&'a Value> {
    let mut parts = vec![node];
    for index in 0..MAX_PARTS {
        let Some(&part) = parts.get(index) else { break };
        parts.extend(part["$ref"].as_str().and_then(|to| root.pointer(to.strip_prefix('#')?)));
        parts.extend(["allOf", "anyOf", "oneOf"].iter().filter_map(|key| part[key].as_array()).flatten());
    }
    parts
}

/// The arguments that an object at `node` declares, with their schemas.
pub fn properties<'a>(root: &'a Value, node: &'a Value) -> impl Iterator<Item = (&'a String, &'a Value)> {
    parts(root, node).into_iter().filter_map(|part| part["properties"].as_object()).flatten()
}

pub fn takes(root: &Value, path: &[String]) -> bool {
    let step = |node, key| properties(root, node).find(|(name, _)| *name == key).map(|(_, schema)| schema);
    path.iter().try_fold(root, step).is_some()
}

/// `node` as one plain object schema, with its parts' properties gathered in it.
pub fn flattened(root: &Value, node: &Value) -> Map<String, Value> {
    let mut flat = node.as_object().cloned().unwrap_or_default();
    flat.retain(|key, _| !["$ref", "allOf", "anyOf", "oneOf"].contains(&key.as_str()));
    if let Some(required) = parts(root, node).into_iter().find_map(|part| part.get("required")) {
        flat.insert("required".into(), required.clone());
    }
    flat.insert("type".into(), "object".into());
    flat.insert("properties".into(), properties(root, node).map(|(k, v)| (k.clone(), v.clone())).collect());
    flat
}

/// Drops definitions that nothing refers to any more: they would still show pinned arguments.
pub fn drop_unused_definitions(schema: &mut Value) {
    let text = schema.to_string();
    for section in ["$defs", "definitions"] {
        if let Some(definitions) = schema.get_mut(section).and_then(Value::as_object_mut) {
            definitions.retain(|name, _| text.contains(&format!("#/{section}/{name}")));
        }
    }
}
