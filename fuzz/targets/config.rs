//! The config loader, kept to a scratch directory and reading no secrets.

use std::{fs, path::Path};

use nonnaclaw::config::{self, Source, diagnostics::Diagnostic};
use serde_json::Value;
use toml::de::{DeTable, DeValue};

/// A made-up credential that the seeds hold, which no diagnostic may show.
const CANARY: &str = "sk-ant-canary-0123456789";

const USES_SKILL: &str = r#"
skills.s.from = "."
models.default = { api = "ollama", model = "m" }
groups.main = { admin = true, chats = ["s:1"] }
"#;

pub fn file(text: &str) {
    // Normalize the text as the loader does, so that both see the same paths in it.
    let text = text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    if !followed_paths(&text).iter().all(|path| stays_inside(path)) {
        return;
    }
    let name = format!("config.{}", extension(&text));
    load_and_check(
        &text,
        &[(&name, &text), ("more.toml", "assistant.name = 'N'")],
    );
}

pub fn manifest(text: &str) {
    let name = format!("skill.{}", extension(text));
    load_and_check(text, &[("config.toml", USES_SKILL), (&name, text)]);
}

fn extension(text: &str) -> &str {
    if text.starts_with('{') {
        "json"
    } else {
        "toml"
    }
}

/// The paths that the loader would open: each `include`, and each skill's `from`.
fn followed_paths(text: &str) -> Vec<String> {
    let config = if extension(text) == "json" {
        serde_json::from_str(text).unwrap_or_default()
    } else {
        let (table, _errors) = DeTable::parse_recoverable(text);
        strings_to_json(&DeValue::Table(table.into_inner()))
    };
    let skills: Vec<&Value> = match &config["skills"] {
        Value::Object(table) => table.values().collect(),
        Value::Array(items) => items.iter().collect(),
        _ => Vec::new(),
    };
    let manifests = skills.into_iter().map(|skill| &skill["from"]);
    let includes = config["include"].as_array().into_iter().flatten();
    manifests
        .chain(includes)
        .filter_map(Value::as_str)
        .map(Into::into)
        .collect()
}

/// Keeps tables, lists and strings. Any other value becomes null.
fn strings_to_json(value: &DeValue) -> Value {
    match value {
        DeValue::Table(table) => table
            .iter()
            .map(|(name, item)| (&**name.get_ref(), strings_to_json(item.get_ref())))
            .collect(),
        DeValue::Array(items) => items
            .iter()
            .map(|item| strings_to_json(item.get_ref()))
            .collect(),
        other => other.as_str().into(),
    }
}

/// Whether a path stays inside the scratch directory. No part may start with a dot, because such a
/// glob would match `..` too.
fn stays_inside(path: &str) -> bool {
    path.split('/')
        .all(|part| part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '*'))
}

/// Writes `files`, each a name and its text, and loads the first of them. One of them holds `input`.
fn load_and_check(input: &str, files: &[(&str, &str)]) {
    let scratch = tempfile::tempdir().unwrap();
    let path_of = |name: &str| scratch.path().join(name);
    for (name, text) in files {
        fs::write(path_of(name), text).unwrap();
    }
    let (main_file, _) = files[0];
    let set =
        ["state_dir", "lock_file"].map(|key| format!("daemon.{key}={}", path_of(key).display()));
    let source = Source {
        file: path_of(main_file),
        set: set.into(),
        read_secrets: false,
    };
    let loaded = config::load(&source);
    assert_eq!(loaded.desired.is_none(), loaded.diagnostics.has_errors());

    for diagnostic in &loaded.diagnostics.0 {
        let file = files
            .iter()
            .find(|(name, _)| path_of(name) == Path::new(&diagnostic.place.file));
        check_diagnostic(diagnostic, input, file.map(|(_, text)| *text));
    }
    if loaded.desired.is_some() {
        let reloaded = config::load_merged(loaded.merged, &source).diagnostics;
        assert!(
            !reloaded.has_errors(),
            "the merged config does not load: {}",
            reloaded.errors()
        );
    }
}

/// `file_text` is the text of the file that the diagnostic points into, if it is one of ours.
fn check_diagnostic(diagnostic: &Diagnostic, input: &str, file_text: Option<&str>) {
    let place = &diagnostic.place;
    let shown = format!("{diagnostic}\n{}", diagnostic.summary());
    assert!(shown.lines().count() <= 5, "{shown:?}");
    assert!(
        !shown.contains(|c: char| c.is_control() && c != '\n'),
        "{shown:?}"
    );
    if canaries_are_intact(input) {
        assert!(!shown.contains(CANARY), "a secret is shown: {shown}");
    }
    assert!(
        place.marked.end <= place.source.chars().count(),
        "the marks run off the line: {shown}"
    );
    if let Some(text) = file_text {
        let line_count = text.split(['\n', '\r']).count();
        assert!(
            (1..=line_count).contains(&place.line),
            "there is no such line: {shown}"
        );
    }
}

/// Whether each canary is still a whole, quoted string. A mutated one may not look like a secret.
fn canaries_are_intact(input: &str) -> bool {
    let quoted = format!("\"{CANARY}\"");
    input.matches("canary").count() == input.matches(&quoted).count()
}
