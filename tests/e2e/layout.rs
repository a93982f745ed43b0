//! The rules of the source tree, checked on `src/`.

mod examples;
mod imports;
mod parse;
mod rules;

use std::{collections::BTreeMap, fs, path::Path};

use regex::Regex;

use self::imports::Imports;

/// The text of each Rust file, by its path under `src/`.
fn sources() -> BTreeMap<String, String> {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
    let pattern = format!("{}/**/*.rs", glob::Pattern::escape(root));
    let mut sources = BTreeMap::new();
    for file in glob::glob(&pattern).unwrap() {
        let file = file.unwrap();
        let path = file.strip_prefix(root).unwrap().display().to_string();
        sources.insert(path, fs::read_to_string(file).unwrap());
    }
    sources
}

fn imports() -> Imports {
    Imports::of(&sources())
}

/// The top-level modules, in the order of the code map's table.
fn code_map() -> Vec<String> {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/architecture.md");
    let page = fs::read_to_string(page).unwrap();
    let (_, rest) = page.split_once("\n## Code map").unwrap();
    let section = rest.split("\n## ").next().unwrap();
    let row = Regex::new(r"(?m)^\| `(\w+)/` \|").unwrap();
    row.captures_iter(section)
        .map(|found| found[1].to_owned())
        .collect()
}

#[track_caller]
fn assert_none(violations: Vec<String>) {
    assert!(violations.is_empty(), "\n{}", violations.join("\n"));
}

#[test]
fn imports_point_down_the_code_map() {
    assert_none(rules::upward_imports(&imports(), &code_map()));
}

#[test]
fn channel_turn_and_schedule_do_not_import_each_other() {
    let modules = ["channel", "turn", "schedule"];
    assert_none(rules::imports_among(&imports(), &modules));
}

#[test]
fn agent_imports_only_wire() {
    assert_none(rules::imports_beyond(&imports(), "agent", &["wire"]));
}

#[test]
fn platform_imports_nothing_of_ours() {
    assert_none(rules::imports_beyond(&imports(), "platform", &[]));
}

#[test]
fn ollama_imports_nothing_of_ours() {
    assert_none(rules::imports_beyond(&imports(), "ollama", &[]));
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_none(rules::circles(&imports()));
}

#[test]
fn only_platform_and_agent_use_the_linux_crates() {
    let crates = ["rustix", "libc", "sd_notify"];
    assert_none(rules::crate_uses_outside(
        &imports(),
        &crates,
        &["platform", "agent"],
    ));
}

#[test]
fn only_the_store_uses_sql() {
    let crates = ["rusqlite", "rusqlite_migration"];
    assert_none(rules::crate_uses_outside(&imports(), &crates, &["store"]));
}

/// This rule is about the text, so it covers comments and test modules too.
#[test]
fn no_chat_service_is_named_in_the_source() {
    let services = r"(?i)whatsapp|telegram|slack|discord|\bmatrix\b|imessage|signal-(cli|mcp)";
    let services = Regex::new(services).unwrap();
    let mut violations = Vec::new();
    for (file, text) in sources() {
        if let Some(found) = services.find(&text) {
            violations.push(format!("{file} names {}", found.as_str()));
        }
    }
    assert_none(violations);
}
