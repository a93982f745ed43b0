//! Reads which arguments a tool's JSON schema declares.

use indexmap::IndexMap;
use serde_json::{Map, Value};

/// A server's schema is outside input, and references may loop or fan out.
const MAX_PARTS: usize = 64;

/// `nodes` and all that they are made of, through `$ref`, `allOf`, `anyOf` and `oneOf`.
fn parts<'a>(root: &'a Value, nodes: &[&'a Value]) -> Vec<&'a Value> {
    let mut parts = nodes.to_vec();
    for index in 0..MAX_PARTS {
        let Some(&part) = parts.get(index) else { break };
        parts.extend(
            part["$ref"]
                .as_str()
                .and_then(|to| root.pointer(to.strip_prefix('#')?)),
        );
        parts.extend(
            ["allOf", "anyOf", "oneOf"]
                .iter()
                .filter_map(|key| part[key].as_array())
                .flatten(),
        );
    }
    parts
}

/// The arguments that an object's schemas declare, each with all of its own. Alternatives may each
/// declare one, and a pin inside any of them must hold.
pub fn properties<'a>(
    root: &'a Value,
    nodes: &[&'a Value],
) -> IndexMap<&'a String, Vec<&'a Value>> {
    let mut all = IndexMap::<_, Vec<_>>::new();
    for (name, schema) in parts(root, nodes)
        .into_iter()
        .filter_map(|part| part["properties"].as_object())
        .flatten()
    {
        all.entry(name).or_default().push(schema);
    }
    all
}

pub fn takes(root: &Value, path: &[String]) -> bool {
    path.iter()
        .try_fold(vec![root], |nodes, key| {
            properties(root, &nodes).swap_remove(key)
        })
        .is_some()
}

/// `nodes` as one plain object schema, with their parts' properties gathered in it.
pub fn flattened(root: &Value, nodes: &[&Value]) -> Map<String, Value> {
    let mut flat = nodes
        .last()
        .and_then(|node| node.as_object())
        .cloned()
        .unwrap_or_default();
    flat.retain(|key, _| !["$ref", "allOf", "anyOf", "oneOf"].contains(&key.as_str()));
    if let Some(required) = parts(root, nodes)
        .into_iter()
        .find_map(|part| part.get("required"))
    {
        flat.insert("required".into(), required.clone());
    }
    flat.insert("type".into(), "object".into());
    let last =
        |(name, mut schemas): (&String, Vec<&Value>)| Some((name.clone(), schemas.pop()?.clone()));
    flat.insert(
        "properties".into(),
        properties(root, nodes)
            .into_iter()
            .filter_map(last)
            .collect(),
    );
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
