//! The JSON schema, generated from the types.

use schemars::{Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::types::Config;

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
    let reference = node["$ref"].as_str();
    if let Some(name) = reference.and_then(|target| target.strip_prefix("#/definitions/")) {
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
        let subschemas = list_items(&node["anyOf"]).chain(list_items(&node["allOf"]));
        alternatives.extend(subschemas.map(|subschema| describe(schema, subschema)));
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

fn list_items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
