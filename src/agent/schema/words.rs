//! Says in few words what the portable keywords cannot.

use std::fmt::{Display, Write};

use super::shape::{ANY_TYPE, ARRAY, Additional, NO_TYPE, OBJECT, Shape, Text, named_types};

/// A summary shows the values of a property that has no more than this many.
const MAX_SUMMARY_LITERALS: usize = 4;

pub fn list(words: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    let mut list = String::new();
    for (index, word) in words.into_iter().enumerate() {
        let separator = if index == 0 { "" } else { separator };
        write!(list, "{separator}{word}").expect("a string can always be written to");
    }
    list
}

pub fn description(text: &Text) -> String {
    let prose = text.descriptions.join(" ");
    let notes = text.notes.join("; ");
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
    // Beside "any", only listed properties tell the model more.
    let holds_properties = |shape: &Shape| !shape.properties.is_empty();
    if types == ANY_TYPE
        && !holds_properties(shape)
        && !shape.items.as_deref().is_some_and(holds_properties)
    {
        return with_text("any".to_owned(), &shape.text);
    }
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
    with_text(forms.join(" | "), &shape.text)
}

fn with_text(forms: String, text: &Text) -> String {
    if text.is_empty() {
        return forms;
    }
    format!("{forms} ({})", description(text))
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
