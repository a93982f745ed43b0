//! The readers of what comes with a skill or a playbook, and of what a skill sends.

use std::net::Ipv4Addr;

use nonnaclaw::{
    agent::{PortableSchema, dns},
    cli::{Addition, TakenNames, convert},
    config::package::Package,
    domain::text::exact_line,
    wire::playbook,
};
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

/// Whatever a README holds, what is printed is TOML for one skill and one scope, and hides nothing.
pub fn pasted_servers(text: &str) {
    let mut taken = TakenNames::of_config(&Value::Null);
    for draft in convert::all(text).unwrap_or_default() {
        let package = draft.requirement.as_ref().map(|it| &it.package);
        let Ok(Addition { config, .. }) = Addition::new(&draft, package, &mut taken) else {
            continue;
        };
        assert!(
            config.lines().all(|line| exact_line(line) == line),
            "{config:?}"
        );
        let tables: toml::Table = config.parse().expect(&config);
        assert_eq!(tables.len(), 2, "{config}");
        for name in ["skills", "scopes"] {
            assert_eq!(tables[name].as_table().unwrap().len(), 1, "{config}");
        }
    }
}

/// A name goes into a request line, and a reply must repeat the query's id and question.
pub fn dns_query(packet: &[u8]) {
    let Some(query) = dns::Query::parse(packet) else {
        return;
    };
    let name = query.name_to_resolve();
    if let Some(name) = &name {
        assert!(!name.contains([' ', '\r', '\n', ':', '/', '@']), "{name:?}");
    }
    if let Some(reply) = query.reply(name.as_ref().map(|_| Ipv4Addr::LOCALHOST)) {
        assert_eq!(reply[..2], packet[..2]);
        let repeated = dns::Query::parse(&reply).expect("the reply is a packet");
        assert_eq!(repeated.name_to_resolve(), name);
    }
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
