//! Reads the keywords that hold no subschema.

use serde_json::Value;

use super::{
    combine::intersect,
    shape::{
        ANY_TYPE, ARRAY, NO_TYPE, NULL, NUMBER, OBJECT, STRING, Shape, Types, parse_types, type_of,
    },
    words::list,
};
use crate::agent::json::{items, string};

/// Generators write the limits of a language's integers as bounds. Those tell the model nothing.
const SMALLEST_MACHINE_BOUND: f64 = 9_007_199_254_740_991.0;

pub fn read_plain_keyword<'a>(
    shape: &mut Shape<'a>,
    schema: &Value,
    keyword: &str,
    value: &'a Value,
) {
    match keyword {
        "type" => shape.types = parse_types(value),
        "description" if !string(value).is_empty() => {
            shape.text.descriptions.push(string(value));
        }
        "items" | "prefixItems" => shape.imply(ARRAY),
        "properties" | "additionalProperties" | "patternProperties" => shape.imply(OBJECT),
        "required" if value.is_array() => shape.imply(OBJECT),
        _ => {
            if let Some((types, words)) = constraint_words(keyword) {
                shape.imply(types);
                shape
                    .text
                    .notes
                    .extend(constraint_note(schema, keyword, words, value));
            }
        }
    }
}

/// At the deepest level an object is free-form, and only the names of its properties are given.
pub fn leave_children_out(shape: &mut Shape, schema: &Value) {
    shape.keep_free_form();
    let keys = list(
        entries(field(schema, "properties")).map(|(name, _)| name),
        ", ",
    );
    if !keys.is_empty() {
        shape.note(format!("keys: {keys}"));
    }
}

pub fn read_enum<'a>(shape: &mut Shape<'a>, values: &'a [Value]) {
    let mut choices = Shape::of(NO_TYPE);
    for value in values {
        match type_of(value) {
            types @ (NULL | ARRAY | OBJECT) => choices.types |= types,
            _ => drop(choices.literals.insert(value)),
        }
    }
    // Values of the wrong type are a common slip, such as an array that lists those of its items.
    let fits_type =
        choices.offered_types() & shape.offered_types() != NO_TYPE || shape.types == ANY_TYPE;
    if !fits_type || choices.types & (ARRAY | OBJECT) != NO_TYPE {
        choices.keep_free_form();
        shape.note(format!("one of {}", list(values, ", ")));
    }
    if fits_type {
        intersect(shape, choices);
    }
}

pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub fn names(value: &Value) -> impl Iterator<Item = &str> {
    items(value).iter().filter_map(Value::as_str)
}

/// The value of a keyword, or null. A schema has so few that comparing is faster than hashing.
pub fn field<'a>(schema: &'a Value, keyword: &str) -> &'a Value {
    let found = entries(schema).find(|(name, _)| *name == keyword);
    found.map_or(&Value::Null, |(_, value)| value)
}

/// The type that a keyword is about, and the words that go before its value.
fn constraint_words(keyword: &str) -> Option<(Types, &'static str)> {
    Some(match keyword {
        "minimum" => (NUMBER, ">="),
        "maximum" => (NUMBER, "<="),
        "exclusiveMinimum" => (NUMBER, ">"),
        "exclusiveMaximum" => (NUMBER, "<"),
        "multipleOf" => (NUMBER, "multiple of"),
        "minLength" => (STRING, "min length"),
        "maxLength" => (STRING, "max length"),
        "pattern" => (STRING, "pattern"),
        "contentEncoding" => (STRING, "encoding"),
        "contentMediaType" => (STRING, "media type"),
        "minItems" => (ARRAY, "min items"),
        "maxItems" => (ARRAY, "max items"),
        "minContains" => (ARRAY, "min matches"),
        "maxContains" => (ARRAY, "max matches"),
        "uniqueItems" => (ARRAY, "unique"),
        "minProperties" => (OBJECT, "min keys"),
        "maxProperties" => (OBJECT, "max keys"),
        "format" => (ANY_TYPE, "format"),
        "default" => (ANY_TYPE, "default"),
        "example" | "examples" => (ANY_TYPE, "e.g."),
        "deprecated" => (ANY_TYPE, "deprecated"),
        _ => return None,
    })
}

/// The note for one keyword of the schema, unless it would say nothing.
fn constraint_note(schema: &Value, keyword: &str, words: &str, value: &Value) -> Option<String> {
    let is_machine_bound = |bound: f64| bound.abs() >= SMALLEST_MACHINE_BOUND;
    Some(match (keyword, value) {
        (_, Value::Null) => return None,
        ("default" | "example" | "examples", _) => format!("{words} {value}"),
        // In draft 4 these two are flags on `minimum` and `maximum`.
        ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => return None,
        ("minimum", _) if field(schema, "exclusiveMinimum") == true => format!("> {value}"),
        ("maximum", _) if field(schema, "exclusiveMaximum") == true => format!("< {value}"),
        ("pattern", _) if has_well_known_format(schema) => return None,
        (_, Value::Bool(is_set)) => is_set.then(|| words.to_owned())?,
        (_, Value::String(text)) => format!("{words} {text}"),
        _ if value.as_f64().is_some_and(is_machine_bound) => return None,
        _ => format!("{words} {value}"),
    })
}

/// Zod spells out each of these formats in a long pattern.
fn has_well_known_format(schema: &Value) -> bool {
    let formats = [
        "date",
        "date-time",
        "duration",
        "email",
        "ipv4",
        "ipv6",
        "uuid",
    ];
    formats
        .iter()
        .any(|format| field(schema, "format") == format)
}
