//! Reads which arguments a tool's JSON schema declares.
//!
//! In these functions, `root` is the tool's whole schema, which references point into. `schemas`
//! are all the schemas inside it that describe one object.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

/// We look inside only this many parts of a schema. It comes from a server, and its references
/// may form a loop or multiply.
const MAX_EXPANDED_PARTS: usize = 64;

/// The keywords that build a schema from a list of others.
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// The keywords that let an object have properties which it does not list.
const OPENERS: [&str; 3] = [
    "additionalProperties",
    "patternProperties",
    "unevaluatedProperties",
];

/// The names of the arguments that a tool's schema declares.
pub fn declared_arguments(root: &Value) -> impl Iterator<Item = &String> {
    properties(root, &[root]).into_keys()
}

/// Whether a tool's schema declares the argument at `path`.
pub fn declares(root: &Value, path: &[String]) -> bool {
    let mut schemas = vec![root];
    for name in path {
        match properties(root, &schemas).swap_remove(name) {
            Some(inner) => schemas = inner,
            None => return false,
        }
    }
    true
}

/// The properties of an object, each with all of its own schemas. Several alternatives may declare
/// the same property, and a pin inside any of them must be enforced.
pub fn properties<'a>(
    root: &'a Value,
    schemas: &[&'a Value],
) -> IndexMap<&'a String, Vec<&'a Value>> {
    let mut properties = IndexMap::<_, Vec<_>>::new();
    for part in parts(root, schemas) {
        let Some(declared) = part["properties"].as_object() else {
            continue;
        };
        for (name, schema) in declared {
            properties.entry(name).or_default().push(schema);
        }
    }
    properties
}

/// Merges `schemas` into one plain object schema, which has the properties of all their parts.
pub fn flatten(root: &Value, schemas: &[&Value]) -> Map<String, Value> {
    let mut flat = match schemas.last() {
        Some(Value::Object(last)) => last.clone(),
        _ => Map::new(),
    };
    flat.retain(|key, _| {
        key != "$ref" && key != "required" && !COMBINATORS.contains(&key.as_str())
    });
    close(&mut flat);
    let mut parts_left = MAX_EXPANDED_PARTS;
    let required = required_by_all(root, schemas.iter().copied(), &mut parts_left);
    if !required.is_empty() {
        flat.insert("required".into(), required.into_iter().collect());
    }
    flat.insert("type".into(), "object".into());
    let mut flat_properties = Map::new();
    for (name, mut alternatives) in properties(root, schemas) {
        alternatives.dedup();
        let property = match alternatives[..] {
            [only] => only.clone(),
            _ => json!({"anyOf": alternatives}),
        };
        flat_properties.insert(name.clone(), property);
    }
    flat.insert("properties".into(), flat_properties.into());
    flat
}

/// Removes what would invite a property that is not declared, since a call with one is refused.
pub fn close(schema: &mut Map<String, Value>) {
    schema.retain(|key, value| !OPENERS.contains(&key.as_str()) || *value == false);
}

/// The properties that each of the alternatives requires.
fn required_by_all<'a>(
    root: &'a Value,
    alternatives: impl Iterator<Item = &'a Value>,
    parts_left: &mut usize,
) -> IndexSet<&'a str> {
    let each = alternatives.map(|schema| required_by(root, schema, parts_left));
    each.reduce(|common, other| &common & &other)
        .unwrap_or_default()
}

fn required_by<'a>(
    root: &'a Value,
    schema: &'a Value,
    parts_left: &mut usize,
) -> IndexSet<&'a str> {
    let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    let mut required: IndexSet<_> = list("required").filter_map(Value::as_str).collect();
    let Some(left) = parts_left.checked_sub(1) else {
        return required;
    };
    *parts_left = left;
    for part in list("allOf").chain(reference_target(root, schema)) {
        required.extend(required_by(root, part, parts_left));
    }
    for keyword in ["anyOf", "oneOf"] {
        required.extend(required_by_all(root, list(keyword), parts_left));
    }
    required
}

/// Removes the definitions that nothing refers to, because they would still show pinned arguments.
pub fn drop_unused_definitions(schema: &mut Value) {
    let text = schema.to_string();
    for section in ["$defs", "definitions"] {
        if let Some(Value::Object(definitions)) = schema.get_mut(section) {
            definitions.retain(|name, _| text.contains(&format!("#/{section}/{name}")));
        }
    }
}

/// Returns `schemas`, followed by all that they are built from through `$ref` and the combinators.
fn parts<'a>(root: &'a Value, schemas: &[&'a Value]) -> Vec<&'a Value> {
    let mut parts = schemas.to_vec();
    for index in 0..MAX_EXPANDED_PARTS {
        let Some(&part) = parts.get(index) else {
            break;
        };
        if let Some(target) = reference_target(root, part) {
            parts.push(target);
        }
        for combinator in COMBINATORS {
            if let Some(members) = part[combinator].as_array() {
                parts.extend(members);
            }
        }
    }
    parts
}

/// What the `$ref` of `schema` points to, if it has one that points into `root`.
fn reference_target<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    let pointer = schema["$ref"].as_str()?.strip_prefix('#')?;
    root.pointer(pointer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flat_schema_offers_every_alternative_and_nothing_that_would_be_refused() {
        let get =
            json!({"properties": {"do": {"const": "get"}, "id": {}}, "required": ["do", "id"]});
        let find = json!({"properties": {"do": {"const": "find"}}, "required": ["do"]});
        let root = json!({"oneOf": [get, find], "additionalProperties": true, "$ref": "#/none"});
        let choices = json!({"anyOf": [{"const": "get"}, {"const": "find"}]});
        assert_eq!(
            Value::from(flatten(&root, &[&root])),
            json!({"type": "object", "required": ["do"], "properties": {"do": choices, "id": {}}})
        );
    }
}
