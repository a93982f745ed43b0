//! Says in few words what the portable keywords cannot.

use serde_json::Value;

use super::shape::{
    ANY_TYPE, ARRAY, Additional, NO_TYPE, NUMBER, OBJECT, STRING, Shape, Text, Types, named_types,
};

/// Generators write the limits of a language's integers as bounds. Those tell the model nothing.
const SMALLEST_MACHINE_BOUND: f64 = 9_007_199_254_740_991.0;

/// A summary shows the values of a property that has no more than this many.
const MAX_SUMMARY_LITERALS: usize = 4;

/// The type that a keyword is about, and the words that go before its value.
pub fn constraint_words(keyword: &str) -> Option<(Types, &'static str)> {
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
pub fn constraint_note(
    schema: &Value,
    keyword: &str,
    words: &str,
    value: &Value,
) -> Option<String> {
    let is_machine_bound = |bound: f64| bound.abs() >= SMALLEST_MACHINE_BOUND;
    Some(match (keyword, value) {
        (_, Value::Null) => return None,
        ("default" | "example" | "examples", _) => format!("{words} {value}"),
        // In draft 4 these two are flags on `minimum` and `maximum`.
        ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => return None,
        ("minimum", _) if schema["exclusiveMinimum"] == true => format!("> {value}"),
        ("maximum", _) if schema["exclusiveMaximum"] == true => format!("< {value}"),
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
    formats.iter().any(|format| schema["format"] == *format)
}

pub fn list(words: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    let words: Vec<_> = words.into_iter().map(|word| word.to_string()).collect();
    words.join(separator)
}

pub fn description(text: &Text) -> String {
    let prose = list(&text.descriptions, " ");
    let notes = list(&text.notes, "; ");
    match (prose.is_empty(), notes.is_empty()) {
        (false, false) => format!("{prose} ({notes})"),
        (true, _) => notes,
        (false, true) => prose,
    }
}

/// Enough to tell one alternative from another, such as `{kind: "move", to, speed?}`.
pub fn summary(shape: &Shape) -> String {
    notation(shape, |child| {
        let has_few_values = (1..=MAX_SUMMARY_LITERALS).contains(&child.literals.len());
        (child.types == NO_TYPE && has_few_values).then(|| list(&child.literals, " | "))
    })
}

/// The whole shape, for a place where the portable form can hold no schema.
pub fn outline(shape: &Shape) -> String {
    notation(shape, |child| Some(outline(child)))
}

fn notation(shape: &Shape, describe_child: fn(&Shape) -> Option<String>) -> String {
    let mut forms: Vec<_> = shape.literals.iter().map(ToString::to_string).collect();
    let types = match shape.types {
        ANY_TYPE => shape.implied_types,
        stated => stated,
    };
    let fields = fields(shape, describe_child);
    let items = shape.items.as_deref().and_then(describe_child);
    for (one, name) in named_types(types) {
        match (one, &items) {
            (OBJECT, _) if !fields.is_empty() => forms.push(format!("{{{}}}", fields.join(", "))),
            (ARRAY, Some(items)) => forms.push(format!("[{items}, ...]")),
            _ if types != ANY_TYPE => forms.push(name.to_owned()),
            _ => {}
        }
    }
    match types {
        ANY_TYPE => forms.push("any".to_owned()),
        NO_TYPE if forms.is_empty() => forms.push("nothing".to_owned()),
        _ => {}
    }
    let forms = forms.join(" | ");
    if shape.text.is_empty() {
        return forms;
    }
    format!("{forms} ({})", description(&shape.text))
}

fn fields(shape: &Shape, describe_child: fn(&Shape) -> Option<String>) -> Vec<String> {
    let unlisted = shape
        .mentioned
        .iter()
        .filter(|name| !shape.properties.contains_key(*name));
    let mut fields = Vec::new();
    for name in shape.properties.keys().chain(unlisted) {
        let mark = if shape.required.contains(name) {
            ""
        } else {
            "?"
        };
        fields.push(match shape.properties.get(name).and_then(describe_child) {
            Some(value) => format!("{name}{mark}: {value}"),
            None => format!("{name}{mark}"),
        });
    }
    if let Additional::Allowed(values) = &shape.additional {
        fields.extend(describe_child(values).map(|values| format!("any key: {values}")));
    }
    fields
}
