//! The readers of what comes with a skill or a playbook.

use nonnaclaw::{agent::PortableSchema, config::package::Package, wire::playbook};
use serde_json::Value;

const PORTABLE_KEYWORDS: [&str; 7] = [
    "anyOf",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    "type",
];

pub fn package(text: &str) {
    let Ok(package) = text.parse::<Package>() else {
        return;
    };
    assert_eq!(package.to_string().parse().as_ref(), Ok(&package));
    let requirement = package.requirement();
    assert!(
        !requirement.starts_with(['-', '.', '/']) && !requirement.contains([' ', '\n', ':']),
        "an installer would not read {requirement:?} as a package"
    );
}

pub fn front_matter(text: &str) {
    let line_count = text.split(['\n', '\r']).count();
    let mistakes = match playbook::parse(text, "bread") {
        Ok(found) => {
            assert!((1..=1024).contains(&found.description.chars().count()));
            found.warnings.into_iter().chain(found.name.err()).collect()
        }
        Err(mistake) => vec![mistake],
    };
    for mistake in mistakes {
        assert!((1..=line_count).contains(&mistake.line), "{mistake}");
    }
}

pub fn tool_schema([schema, arguments]: [&str; 2]) {
    let Ok(schema) = serde_json::from_str(schema) else {
        return;
    };
    let portable = PortableSchema::new(&schema);
    assert_eq!(portable.schema["type"], "object");
    assert_eq!(portable.schema.get("anyOf"), None);
    check_keywords(&portable.schema);
    if let Ok(arguments @ Value::Object(_)) = serde_json::from_str(arguments) {
        assert!(portable.restore_arguments(arguments).is_object());
    }
}

fn check_keywords(schema: &Value) {
    for keyword in schema.as_object().unwrap().keys() {
        assert!(PORTABLE_KEYWORDS.contains(&keyword.as_str()), "{schema}");
    }
    let properties = schema["properties"].as_object().into_iter();
    properties
        .flat_map(|properties| properties.values())
        .chain(schema["anyOf"].as_array().into_iter().flatten())
        .chain(schema.get("items"))
        .for_each(check_keywords);
}
