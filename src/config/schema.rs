//! The JSON schema, generated from the types.

use schemars::{Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::Value;

use super::types::Config;

/// The schema as `nonnaclaw schema` prints it. Draft 7 is what editors know best.
pub fn generate() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(tidy));
    let mut schema = settings
        .into_generator()
        .into_root_schema_for::<Config>()
        .to_value();
    schema["properties"]["$schema"] =
        serde_json::json!({"description": "This schema, for editors.", "type": "string"});
    schema
}

fn tidy(schema: &mut Schema) {
    if schema
        .remove("format")
        .is_some_and(|format| format == "uint32")
    {
        schema.insert("maximum".into(), u32::MAX.into());
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    // TOML has no null, and a table's defaults are on its own keys.
    if schema
        .get("default")
        .is_some_and(|default| default.is_null() || default.is_object())
    {
        schema.remove("default");
    }
}

/// What a node of the schema accepts, in words.
pub fn describe(schema: &Value, node: &Value) -> String {
    let list = |name: &str| node[name].as_array().into_iter().flatten();
    let words: Vec<String> = match node["$ref"]
        .as_str()
        .and_then(|to| to.strip_prefix("#/definitions/"))
    {
        Some("SecretRef") => vec!["a reference such as { env = \"NAME\" }".into()],
        Some("Span") => vec!["a duration such as \"30s\"".into()],
        Some(name) => vec![describe(schema, &schema["definitions"][name])],
        None if node["enum"].is_array() => list("enum").map(Value::to_string).collect(),
        None => {
            let types =
                list("type")
                    .chain([&node["type"]])
                    .filter_map(|name| match name.as_str()? {
                        "string" => Some("a string"),
                        "boolean" => Some("a boolean"),
                        "integer" => Some("an integer"),
                        "number" => Some("a number"),
                        "array" => Some("a list"),
                        "object" => Some("a table"),
                        _ => None,
                    });
            types
                .map(Into::into)
                .chain(
                    list("anyOf")
                        .chain(list("allOf"))
                        .map(|one| describe(schema, one)),
                )
                .collect()
        }
    };
    words
        .into_iter()
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" or ")
}
