//! The config loader, kept to a scratch directory and reading no secrets.

use std::{fs, path::Path};

use nonnaclaw::config::{
    Source, {self},
};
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
    // As the loader reads it, so that both see the same paths.
    let text = text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    if followed_paths(&text).iter().all(|path| stays_inside(path)) {
        load(
            &text,
            &[
                (&format!("config.{}", extension(&text)), &text),
                ("more.toml", "assistant.name = 'N'"),
            ],
        );
    }
}

pub fn manifest(text: &str) {
    load(
        text,
        &[
            ("config.toml", USES_SKILL),
            (&format!("skill.{}", extension(text)), text),
        ],
    );
}

fn extension(text: &str) -> &str {
    if text.starts_with('{') {
        "json"
    } else {
        "toml"
    }
}

/// Each `include` and each skill's `from`.
fn followed_paths(text: &str) -> Vec<String> {
    fn plain(value: &DeValue) -> Value {
        match value {
            DeValue::Table(table) => table
                .iter()
                .map(|(key, item)| (&**key.get_ref(), plain(item.get_ref())))
                .collect(),
            DeValue::Array(items) => items.iter().map(|item| plain(item.get_ref())).collect(),
            other => other.as_str().into(),
        }
    }
    let config = match extension(text) {
        "json" => serde_json::from_str(text).unwrap_or_default(),
        _ => plain(&DeValue::Table(
            DeTable::parse_recoverable(text).0.into_inner(),
        )),
    };
    let named = config["skills"]
        .as_object()
        .into_iter()
        .flat_map(|skills| skills.values());
    let from = named
        .chain(config["skills"].as_array().into_iter().flatten())
        .map(|skill| &skill["from"]);
    let paths = from.chain(config["include"].as_array().into_iter().flatten());
    paths.filter_map(Value::as_str).map(Into::into).collect()
}

/// A glob that starts with a dot would match `..` too.
fn stays_inside(path: &str) -> bool {
    path.split('/')
        .all(|part| part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '*'))
}

/// Loads the first of `files`.
fn load(text: &str, files: &[(&str, &str)]) {
    let scratch = tempfile::tempdir().unwrap();
    let inside = |name: &str| scratch.path().join(name);
    files
        .iter()
        .for_each(|(name, text)| fs::write(inside(name), text).unwrap());
    let set =
        ["state_dir", "lock_file"].map(|key| format!("daemon.{key}={}", inside(key).display()));
    let source = Source {
        file: inside(files[0].0),
        set: set.into(),
        secrets: false,
    };
    let loaded = config::load(&source);
    assert_eq!(loaded.desired.is_none(), loaded.diagnostics.has_errors());

    let whole = text.matches("canary").count() == text.matches(&format!("\"{CANARY}\"")).count();
    for diagnostic in &loaded.diagnostics.0 {
        let (place, shown) = (
            &diagnostic.place,
            format!("{diagnostic}\n{}", diagnostic.summary()),
        );
        assert!(
            shown.lines().count() <= 5 && !shown.contains(|c: char| c.is_control() && c != '\n'),
            "{shown:?}"
        );
        assert!(
            !whole || !shown.contains(CANARY),
            "a secret is shown: {shown}"
        );
        assert!(
            place.marked.end <= place.source.chars().count(),
            "the marks run off the line: {shown}"
        );
        if let Some((_, text)) = files
            .iter()
            .find(|(name, _)| inside(name) == Path::new(&place.file))
        {
            assert!(
                (1..=text.split(['\n', '\r']).count()).contains(&place.line),
                "there is no such line: {shown}"
            );
        }
    }
    if loaded.desired.is_some() {
        let again = config::load_merged(loaded.merged, &source).diagnostics;
        assert!(
            !again.has_errors(),
            "the merged config does not load: {}",
            again.errors()
        );
    }
}
