use serde_json::{Value, json};

use super::PortableSchema;

fn any() -> Value {
    let array = json!({"type": "array", "items": described("string", "JSON text of any value")});
    let branches = ["string", "number", "boolean", "array", "object", "null"].map(|name| {
        if name == "array" {
            array.clone()
        } else {
            json!({"type": name})
        }
    });
    json!({"anyOf": branches})
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn described(type_name: &str, description: &str) -> Value {
    json!({"type": type_name, "description": description})
}

fn portable(original: &Value) -> Value {
    PortableSchema::new(original).schema
}

/// Each row has the schema of an argument, and its portable form.
fn assert_arguments<const N: usize>(rows: [(Value, Value); N]) {
    for (original, expected) in rows {
        let actual = portable(&object(json!({"x": original})));
        assert_eq!(actual["properties"]["x"], expected, "{original}");
    }
}

#[test]
fn a_plain_schema_is_unchanged() {
    let schema = json!({"type": "object", "required": ["type"], "properties": {
        "type": {"type": "string", "description": "The kind.", "enum": ["a", "b"]},
        "properties": {"type": "array", "items": object(json!({"items": {"type": "integer"}}))},
        "headers": {"type": "object"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    }});
    assert_eq!(portable(&schema), schema);
}

#[test]
fn the_top_level_is_always_an_object_with_properties() {
    let closed = json!({"type": "object", "required": [], "additionalProperties": false});
    for original in [
        json!(null),
        json!(true),
        json!({}),
        json!({"type": ["object", "null"]}),
        closed,
    ] {
        assert_eq!(portable(&original), object(json!({})), "{original}");
    }
}

#[test]
fn alternatives_at_the_top_level_keep_all_their_arguments() {
    let original = json!({"oneOf": [
        {"properties": {"do": {"const": "get"}, "id": {"type": "integer"}}, "required": ["do", "id"]},
        {"properties": {"do": {"const": "find"}, "text": {"type": "string"}}, "required": ["do"]},
    ]});
    let note = r#"the arguments as a whole: one of: {do: "get", id} | {do: "find", text?}"#;
    let expected = json!({"type": "object", "required": ["do"], "properties": {
        "do": {"type": "string", "enum": ["get", "find"], "description": note},
        "id": {"type": "integer"},
        "text": {"type": "string"},
    }});
    assert_eq!(portable(&original), expected);
}

#[test]
fn a_condition_adds_arguments_and_narrows_none() {
    let original = json!({
        "$ref": "#/definitions/base",
        "definitions": {"base": object(json!({"size": {"type": "integer"}, "fast": {"type": "boolean"}}))},
        "allOf": [{"required": ["size"]}, {
            "if": {"properties": {"fast": {"const": true}}},
            "then": {"properties": {"size": {"const": 1}, "key": {"type": "string"}}, "required": ["key"]},
        }],
    });
    let note = "the arguments as a whole: if {fast?: true} then {size?: 1, key}";
    let expected = json!({"type": "object", "required": ["size"], "properties": {
        "size": described("integer", note),
        "fast": {"type": "boolean"},
        "key": {"type": "string"},
    }});
    assert_eq!(portable(&original), expected);
}

#[test]
fn constraints_become_words() {
    assert_arguments([
        (
            json!({"type": "string", "description": "A tag", "pattern": "\\S", "maxLength": 65536}),
            described("string", "A tag (pattern \\S; max length 65536)"),
        ),
        (
            json!({"type": "string", "format": "email", "pattern": "^(?!a)"}),
            described("string", "format email"),
        ),
        (
            json!({"type": "number", "minimum": 0, "exclusiveMinimum": true}),
            described("number", "> 0"),
        ),
        (
            json!({"type": "integer", "minimum": 1, "maximum": 9_007_199_254_740_991_u64}),
            described("integer", ">= 1"),
        ),
        (
            json!({"type": "boolean", "default": false, "title": "X"}),
            described("boolean", "default false"),
        ),
        (
            json!({"type": "string", "title": "Post code", "default": null}),
            described("string", "Post code"),
        ),
        (
            json!({"type": "string", "not": {"const": "root"}}),
            described("string", "not \"root\""),
        ),
        (
            json!({"type": "integer", "enum": ["1"]}),
            described("integer", r#"one of "1""#),
        ),
        (json!({"enum": [1, 2]}), described("integer", "one of 1, 2")),
        (
            json!({"enum": ["", "a"]}),
            described("string", r#"one of "", "a""#),
        ),
        (
            json!({"const": {"a": 1}}),
            described("object", r#"one of {"a":1}"#),
        ),
        (
            json!({"type": "object", "additionalProperties": object(json!({"n": {"type": "integer"}}))}),
            described("object", "each value: {n?: integer}"),
        ),
    ]);
}

#[test]
fn every_value_gets_one_type_or_a_branch_for_each() {
    let string_or_null = json!({"anyOf": [{"type": "string"}, {"type": "null"}]});
    assert_arguments([
        (json!({"type": ["null", "string"]}), string_or_null.clone()),
        (json!({"type": "string", "nullable": true}), string_or_null),
        (
            json!({"enum": ["a", null]}),
            json!({"anyOf": [{"type": "string", "enum": ["a"]}, {"type": "null"}]}),
        ),
        (
            json!({"type": ["integer", "number"]}),
            json!({"type": "number"}),
        ),
        (
            json!({"anyOf": [{"not": {}}, {"type": "string"}]}),
            json!({"type": "string"}),
        ),
        (
            json!({"oneOf": [{"const": "r", "title": "Read"}, {"const": "w", "title": "Write"}]}),
            json!({"type": "string", "enum": ["r", "w"], "description": r#"one of: "r" (Read) | "w" (Write)"#}),
        ),
        (json!({"minLength": 1}), described("string", "min length 1")),
        (
            json!({"properties": {"a": {"type": "null"}}}),
            object(json!({"a": {"type": "null"}})),
        ),
        (json!(true), any()),
        (json!({"$ref": "https://example.com/other.json"}), any()),
        (json!(false), Value::Null),
    ]);
}

#[test]
fn every_array_gets_one_schema_for_its_items() {
    let pair = json!([{"type": "string"}, {"type": "integer"}]);
    assert_arguments([
        (
            json!({"type": "array"}),
            json!({"type": "array", "items": any()}),
        ),
        (
            json!({"type": "array", "prefixItems": pair, "maxItems": 2}),
            json!({"type": "array", "items": {"anyOf": pair}, "description": "max items 2; [string, integer]"}),
        ),
        (
            json!({"type": "array", "items": [pair[0]], "additionalItems": pair[1]}),
            json!({"type": "array", "items": {"anyOf": pair}, "description": "[string, integer...]"}),
        ),
    ]);
}

#[test]
fn every_form_of_reference_is_followed() {
    let integer = json!({"type": "integer"});
    let rows = [
        json!({"$ref": "#/properties/x/$defs/a~1b%20c", "$defs": {"a/b c": integer}}),
        json!({"$ref": "#/$defs/pasted", "$defs": {"pasted": integer}}),
        json!({"$ref": "#n", "$defs": {"a": {"$anchor": "n", "type": "integer"}}}),
        json!({"$ref": "#n", "definitions": {"a": {"id": "#n", "type": "integer"}}}),
        json!({"$ref": "n.json", "$defs": {"a": {"$id": "https://example.com/n.json", "type": "integer"}}}),
    ];
    assert_arguments(rows.map(|row| (row, integer.clone())));
}

#[test]
fn a_recursive_schema_is_listed_once() {
    let node = object(json!({"children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}));
    let original =
        json!({"properties": {"tree": {"$ref": "#/$defs/Node"}}, "$defs": {"Node": node}});
    let expected = json!({"type": "object", "description": "type Node", "properties": {
        "children": {"type": "array", "items": described("object", "a nested Node")},
    }});
    assert_eq!(portable(&original)["properties"]["tree"], expected);
}

#[test]
fn references_that_multiply_or_never_end_give_a_bounded_schema() {
    let links: [fn(Value) -> Value; 6] = [
        |next| next,
        |next| object(json!({"a": next, "b": next, "c": next})),
        |next| json!({"allOf": [next, next]}),
        |next| json!({"anyOf": [next, next], "description": "long ".repeat(100)}),
        |next| json!({"prefixItems": [next, next], "additionalProperties": next}),
        |next| json!({"if": next, "then": next, "not": next}),
    ];
    for link in links {
        for count in [1, 30, 300] {
            let definitions: Value = (0..count)
                .map(|index| link(json!({"$ref": format!("#/$defs/{}", (index + 1) % count)})))
                .collect();
            let properties = json!({"first": {"$ref": "#/$defs/0"}, "last": {"type": "integer"}});
            let original = json!({"properties": properties, "$defs": definitions});
            let schema = portable(&original);
            let size = schema.to_string().len();
            assert!(
                size < 200_000 + 8 * original.to_string().len(),
                "{size}: {original}"
            );
            assert_eq!(schema["properties"]["last"], properties["last"]);
        }
    }
}

#[test]
fn names_that_a_provider_refuses_are_changed_and_restored() {
    let long = "n".repeat(65);
    let text = json!({"type": "string"});
    let portable = PortableSchema::new(&json!({"required": ["$filter"], "properties": {
        "$filter": text, "_filter": text, "page[size]": text, "": text, &long: text,
        "links": {"type": "array", "items": object(json!({"$ref": text}))},
    }}));
    assert_eq!(portable.schema["required"], json!(["_filter_1"]));
    assert_eq!(
        portable.schema["properties"]["page_size_"],
        described("string", "stands for page[size]")
    );
    let written = json!({"_filter_1": "a", "_filter": "b", "page_size_": "c", "_2": "d", &long[..54]: "e", "links": [{"_ref": "f"}]});
    let expected = json!({"$filter": "a", "_filter": "b", "page[size]": "c", "": "d", &long: "e", "links": [{"$ref": "f"}]});
    assert_eq!(portable.restore_arguments(written), expected);
    assert_eq!(portable.restore_arguments(expected.clone()), expected);
}

#[test]
fn a_string_stays_a_string_unless_it_is_in_a_list_that_stands_for_any_value() {
    let portable = PortableSchema::new(
        &json!({"properties": {"text": {"type": "string"}}, "required": ["value"]}),
    );
    assert_eq!(portable.schema["properties"]["value"], any());
    for (written, expected) in [
        (json!("[1]"), json!("[1]")),
        (json!("123"), json!("123")),
        (
            json!(["[1]", "\"1\"", "plain words", 2]),
            json!([[1], "1", "plain words", 2]),
        ),
        (json!({"a": "1"}), json!({"a": "1"})),
    ] {
        let restored = portable.restore_arguments(json!({"text": "[1]", "value": written}));
        assert_eq!(restored, json!({"text": "[1]", "value": expected}));
    }
}

#[test]
fn additional_properties_have_a_place_and_are_spread_again() {
    let portable = PortableSchema::new(
        &json!({"type": "object", "additionalProperties": {"type": "integer"}}),
    );
    let holder = described(
        "object",
        "Any properties that are not listed (each value: integer)",
    );
    assert_eq!(
        portable.schema,
        object(json!({"additional_properties": holder}))
    );
    let restored = portable.restore_arguments(json!({"a": 1, "additional_properties": {"b": 2}}));
    assert_eq!(restored, json!({"a": 1, "b": 2}));
}

#[test]
fn arguments_behind_a_reference_that_cannot_be_read_still_have_a_place() {
    let schema = portable(&json!({"anyOf": [{"$ref": "other.json"}, object(json!({"a": true}))]}));
    assert_eq!(
        schema["properties"]["additional_properties"]["type"],
        "object"
    );
}
