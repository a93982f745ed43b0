//! Random schemas and values, with the jsonschema crate as the judge.

use std::slice;

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::{select, subsequence},
};
use serde_json::{Map, Value, json};

use super::{PortableSchema, mapping::Mapping};
use crate::agent::json::{items, string};

const NAMES: &[&str] = &["a", "type", "$ref"];

fn value() -> impl Strategy<Value = Value> {
    let scalars = json!([null, true, 1, 1.0, 2.5, "", "a", "1", [], {}]);
    select(items(&scalars).to_vec()).prop_recursive(3, 8, 2, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            btree_map(select(NAMES), inner, 0..3).prop_map(|fields| json!(fields)),
        ]
    })
}

/// Every schema states its type and its additional properties, so that nothing has to be guessed.
fn schema() -> impl Strategy<Value = Value> + Clone {
    let types = vec!["string", "integer", "number", "boolean", "null", "array"];
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        subsequence(types, 1..4).prop_map(|types| json!({"type": types, "maximum": 2})),
        vec(value(), 1..4).prop_map(|values| json!({"enum": values})),
        value().prop_map(|value| json!({"const": value})),
    ];
    leaf.prop_recursive(4, 24, 3, |inner| {
        let child = prop_oneof![
            5 => inner.clone(),
            1 => Just(json!({"$ref": "#/$defs/shared"})),
        ];
        prop_oneof![
            4 => object(child.clone()),
            1 => child.clone().prop_map(|items| json!({"type": "array", "items": items})),
            1 => (child.clone(), child).prop_map(|(first, rest)| json!({"type": "array", "prefixItems": [first], "items": rest})),
            4 => combination(inner.clone()),
            1 => vec(inner.clone(), 3).prop_map(|parts| json!({"if": parts[0], "then": parts[1], "else": parts[2]})),
            1 => inner.prop_map(|schema| json!({"not": schema})),
        ]
    }).boxed()
}

fn object(child: impl Strategy<Value = Value> + Clone) -> impl Strategy<Value = Value> {
    let properties = btree_map(select(NAMES), child.clone(), 0..3);
    (properties, subsequence(NAMES, 0..2), child).prop_map(|(properties, required, additional)| {
        json!({
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": additional,
        })
    })
}

fn combination(part: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    let keyword = select(&["anyOf", "oneOf", "allOf"][..]);
    (keyword, vec(part, 1..4)).prop_map(|(keyword, parts)| json!({keyword: parts}))
}

fn branches(schema: &Value) -> &[Value] {
    schema.get("anyOf").map_or(slice::from_ref(schema), items)
}

/// Writes the value as a model would that may use only the listed properties.
fn express(value: &Value, schema: &Value, mapping: &Mapping) -> Value {
    let unchanged = Mapping::default();
    let keyword = |name| branches(schema).iter().find_map(|branch| branch.get(name));
    if mapping.is_json_text {
        return value.to_string().into();
    }
    if let (Value::Array(values), Some(items)) = (value, keyword("items")) {
        let mapping = mapping.items.as_deref().unwrap_or(&unchanged);
        return values
            .iter()
            .map(|value| express(value, items, mapping))
            .collect();
    }
    let (Value::Object(fields), Some(properties)) = (value, keyword("properties")) else {
        return value.clone();
    };
    let mut written = json!({});
    for (real_name, field) in fields {
        let changed = mapping
            .properties
            .iter()
            .find(|(_, (name, _))| name == real_name);
        let (name, field_mapping) = changed
            .map_or((real_name, &unchanged), |(name, (_, mapping))| {
                (name, mapping)
            });
        let listed = properties.get(name).and_then(|property| {
            let field = express(field, property, field_mapping);
            let is_whole = field_mapping.restore(field.clone()) == fields[real_name];
            (is_whole && jsonschema::draft202012::is_valid(property, &field)).then_some(field)
        });
        match (listed, &mapping.additional_name) {
            (Some(field), _) => written[name] = field,
            (None, Some(holder)) => written[holder][real_name] = field.clone(),
            (None, None) => {}
        }
    }
    written
}

fn assert_portable(schema: &Value) {
    for branch in branches(schema) {
        let allowed: &[&str] = match branch["type"].as_str().unwrap() {
            "string" => &["type", "description", "enum"],
            "array" => &["type", "description", "items"],
            "object" => &["type", "description", "properties", "required"],
            _ => &["type", "description"],
        };
        assert!(
            branch
                .as_object()
                .unwrap()
                .keys()
                .all(|key| allowed.contains(&key.as_str()))
        );
        assert!(
            items(&branch["enum"])
                .iter()
                .all(|value| !string(value).is_empty())
        );
        for name in items(&branch["required"]) {
            assert!(branch["properties"][string(name)].is_object());
        }
        if branch["type"] == "array" {
            assert_portable(&branch["items"]);
        }
        for (name, property) in branch["properties"].as_object().unwrap_or(&Map::new()) {
            assert!(!name.contains('$'));
            assert_portable(property);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_the_original_accepts_can_be_written_in_the_portable_form(
        mut original in combination(object(schema())),
        shared in schema(),
        calls in vec(btree_map(select(NAMES), value(), 0..3), 60),
    ) {
        original["$defs"] = json!({"shared": shared});
        let portable = PortableSchema::new(&original);
        prop_assert!(jsonschema::draft202012::meta::is_valid(&portable.schema));
        assert_portable(&portable.schema);
        prop_assert_eq!(PortableSchema::new(&original).schema.to_string(), portable.schema.to_string());

        let original_validator = jsonschema::draft202012::new(&original).unwrap();
        let portable_validator = jsonschema::draft202012::new(&portable.schema).unwrap();
        for call in calls {
            let arguments = json!(call);
            if original_validator.is_valid(&arguments) {
                let written = express(&arguments, &portable.schema, &portable.mapping);
                prop_assert!(portable_validator.is_valid(&written), "{} refuses {}", portable.schema, written);
                prop_assert_eq!(portable.restore_arguments(written), arguments, "{} became {}", original, portable.schema);
            }
        }
    }
}
