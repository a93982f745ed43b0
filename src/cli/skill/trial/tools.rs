//! Describes a server's tools for a person.

use serde_json::Value;

use crate::domain::text::one_line;

/// A schema may refer to itself, so only this many levels of it are followed.
const MAX_DEPTH: usize = 4;

/// A line with the tool's name and arguments, its whole description, and a line for each argument.
pub fn describe(tool: &Value) -> Vec<String> {
    let root = &tool["inputSchema"];
    let name = tool["name"].as_str().unwrap_or("?");
    let names: Vec<_> = arguments(root, root)
        .map(|argument| {
            format!(
                "{}{}",
                argument.name,
                if argument.is_required { "" } else { "?" }
            )
        })
        .collect();
    let mut lines = vec![one_line(&format!("  {name}({})", names.join(", ")))];
    add_description(tool, "    ", &mut lines);
    for argument in arguments(root, root) {
        add_argument("", &argument, root, &mut lines);
        // Many servers take all their arguments in one object.
        for field in arguments(argument.schema, root) {
            add_argument(&format!("{}.", argument.name), &field, root, &mut lines);
        }
    }
    lines
}

struct Argument<'a> {
    name: &'a str,
    schema: &'a Value,
    is_required: bool,
}

fn arguments<'a>(schema: &'a Value, root: &'a Value) -> impl Iterator<Item = Argument<'a>> {
    let schema = referenced(schema, root).unwrap_or(schema);
    let required = schema["required"].as_array();
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(move |(name, schema)| Argument {
        name,
        schema,
        is_required: required.is_some_and(|required| required.iter().any(|each| each == name)),
    })
}

fn referenced<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

fn add_argument(parent: &str, argument: &Argument, root: &Value, lines: &mut Vec<String>) {
    let Argument { name, schema, .. } = argument;
    let kind = type_name(schema, root, MAX_DEPTH);
    let need = match &schema["default"] {
        _ if argument.is_required => "required".into(),
        Value::Null => "optional".into(),
        default => format!("optional, default {default}"),
    };
    lines.push(one_line(&format!("    - {parent}{name}: {kind}, {need}")));
    add_description(schema, "      ", lines);
}

/// Each line is marked as the server's, and shows its invisible characters, which a model would
/// read.
fn add_description(owner: &Value, indent: &str, lines: &mut Vec<String>) {
    let description = owner["description"].as_str().unwrap_or_default();
    for line in description.trim().lines() {
        lines.push(format!(
            "{indent}│ {}",
            one_line(&line.replace('\t', "    "))
        ));
    }
}

fn type_name(schema: &Value, root: &Value, depth: usize) -> String {
    let Some(depth) = depth.checked_sub(1) else {
        return "…".into();
    };
    let name_of = |schema| type_name(schema, root, depth);
    if let Some(target) = referenced(schema, root) {
        return name_of(target);
    }
    if let Some(value) = schema.get("const") {
        return value.to_string();
    }
    if let Some(values) = schema["enum"].as_array() {
        return alternatives(values, Value::to_string);
    }
    let branches = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
    match (&schema["type"], branches) {
        (Value::String(kind), _) if kind == "array" && schema["items"].is_object() => {
            format!("array of ({})", name_of(&schema["items"]))
        }
        (Value::String(kind), _) => kind.clone(),
        (Value::Array(kinds), _) => alternatives(kinds, |kind| kind.as_str().unwrap_or("?").into()),
        (_, Some(branches)) => alternatives(branches, name_of),
        _ if schema["allOf"][0].is_object() => name_of(&schema["allOf"][0]),
        _ if schema["properties"].is_object() => "object".into(),
        _ => "any".into(),
    }
}

fn alternatives<'a>(items: &'a [Value], name: impl Fn(&'a Value) -> String) -> String {
    items.iter().map(name).collect::<Vec<_>>().join(" or ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tool_is_shown_with_its_whole_description_and_each_arguments_type() {
        let tool = json!({
            "name": "find",
            "description": "Finds notes.\nSecond\u{1b}[2J\u{e0041} line.",
            "inputSchema": {
                "required": ["filter"],
                "properties": {
                    "filter": {"$ref": "#/$defs/Filter"},
                    "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 5},
                    "loop": {"$ref": "#/properties/loop", "description": "Never ends"},
                },
                "$defs": {"Filter": {"type": "object", "required": ["tags"], "properties": {
                    "tags": {"type": "array", "items": {"enum": ["a", "b"]}},
                }}},
            },
        });
        let expected = [
            "  find(filter, limit?, loop?)",
            "    │ Finds notes.",
            r"    │ Second\u{1b}[2J\u{e0041} line.",
            "    - filter: object, required",
            r#"    - filter.tags: array of ("a" or "b"), required"#,
            "    - limit: integer or null, optional, default 5",
            "    - loop: …, optional",
            "      │ Never ends",
        ];
        assert_eq!(describe(&tool), expected);
    }
}
