//! The JSON schema, generated from the types.

use schemars::{Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value, json};

use super::{
    key::{self, Key},
    types::Config,
};

/// Stands for a name that the user chooses, as in `groups.NAME`.
const ANY_NAME: &str = "NAME";

/// The schema as `nonnaclaw schema` prints it. It follows draft 7, which editors support best.
pub fn generate() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(simplify_node));
    let mut schema = settings
        .into_generator()
        .into_root_schema_for::<Config>()
        .to_value();
    schema["properties"]["$schema"] =
        json!({"description": "This schema, for editors.", "type": "string"});
    schema
}

fn simplify_node(node: &mut Schema) {
    let format = node.remove("format");
    if format.is_some_and(|format| format == "uint32") {
        node.insert("maximum".into(), u32::MAX.into());
    }
    if let Some(Value::String(description)) = node.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    // TOML has no null, and a table's defaults are given on its own keys.
    if matches!(node.get("default"), Some(Value::Null | Value::Object(_))) {
        node.remove("default");
    }
}

/// What a node of the schema accepts, in words, such as "a string or a list".
pub fn describe(schema: &Value, node: &Value) -> String {
    if let Some(name) = definition_name(node) {
        return match name {
            "SecretRef" => "a reference such as { env = \"NAME\" }".into(),
            "Span" => "a duration such as \"30s\"".into(),
            _ => describe(schema, &schema["definitions"][name]),
        };
    }

    let mut alternatives = Vec::new();
    if let Some(choices) = node["enum"].as_array() {
        alternatives.extend(choices.iter().map(Value::to_string));
    } else {
        // `type` is either a list of names or one name.
        let types = list_items(&node["type"]).chain([&node["type"]]);
        alternatives.extend(types.filter_map(describe_type).map(String::from));
        alternatives.extend(subschemas(node).map(|subschema| describe(schema, subschema)));
    }
    alternatives.retain(|words| !words.is_empty());
    alternatives.join(" or ")
}

/// Null has no description, because it cannot be written in TOML.
fn describe_type(name: &Value) -> Option<&'static str> {
    match name.as_str()? {
        "string" => Some("a string"),
        "boolean" => Some("a boolean"),
        "integer" => Some("an integer"),
        "number" => Some("a number"),
        "array" => Some("a list"),
        "object" => Some("a table"),
        _ => None,
    }
}

/// The tables that may have a key called `name`, the least nested first.
pub fn tables_with_key(schema: &Value, name: &str) -> Vec<Key> {
    let mut keys = Vec::new();
    collect_keys(schema, schema, &[], &mut keys);
    let mut tables = Vec::new();
    for mut key in keys {
        if key.pop().is_some_and(|last| last == name) {
            tables.push(key);
        }
    }
    tables.sort_by_key(Vec::len);
    tables
}

/// Adds each key that the schema declares in `table` or below it. `node` describes that table.
fn collect_keys(schema: &Value, node: &Value, table: &[String], keys: &mut Vec<Key>) {
    let definition = definition_name(node).map(|name| &schema["definitions"][name]);
    for part in subschemas(node).chain(definition) {
        collect_keys(schema, part, table, keys);
    }
    for (name, property) in node["properties"].as_object().into_iter().flatten() {
        let key = key::join(table, &[name.as_str()]);
        keys.push(key.clone());
        collect_keys(schema, property, &key, keys);
    }
    let patterns = node["patternProperties"].as_object();
    let entries = patterns.into_iter().flat_map(Map::values);
    for entry in entries.chain(node.get("additionalProperties")) {
        collect_keys(schema, entry, &key::join(table, &[ANY_NAME]), keys);
    }
}

/// The name of the definition that `node` refers to, if it is a reference.
fn definition_name(node: &Value) -> Option<&str> {
    node["$ref"].as_str()?.strip_prefix("#/definitions/")
}

fn subschemas(node: &Value) -> impl Iterator<Item = &Value> {
    list_items(&node["anyOf"]).chain(list_items(&node["allOf"]))
}

fn list_items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
