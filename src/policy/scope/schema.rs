//! Reads which arguments a tool's JSON schema declares.
//!
//! In these functions, `root` is the tool's whole schema, which references point into. `schemas`
//! are all the schemas inside it that describe one object.

use indexmap::IndexMap;
use serde_json::{Map, Value};

/// We look inside only this many parts of a schema. It comes from a server, and its references
/// may form a loop or multiply.
const MAX_EXPANDED_PARTS: usize = 64;

/// The keywords that build a schema from a list of others.
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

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
    flat.retain(|key, _| key != "$ref" && !COMBINATORS.contains(&key.as_str()));
    let parts = parts(root, schemas);
    if let Some(required) = parts.iter().find_map(|part| part.get("required")) {
        flat.insert("required".into(), required.clone());
    }
    flat.insert("type".into(), "object".into());
    let mut flat_properties = Map::new();
    for (name, alternatives) in properties(root, schemas) {
        if let Some(&last) = alternatives.last() {
            flat_properties.insert(name.clone(), last.clone());
        }
    }
    flat.insert("properties".into(), flat_properties.into());
    flat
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
