//! The schema, the reference that is made from it, and another validator's view of it.

use std::{env, fs, path::Path, process::Command};

use nonnaclaw::config::{self, diagnostics::Severity, key, schema::generate, types::Config};
use serde_json::{Value, json};

use super::{ConfigDir, ROOT, example, reference};
use crate::harness::test_tool;

const GENERATED_MARKER: &str = "<!-- The rest of this page is generated from the schema. -->\n";

/// Checks that a committed file is what `regenerate` makes of it. With UPDATE set, rewrites it.
#[track_caller]
fn assert_up_to_date(file: &str, regenerate: impl Fn(&str) -> String) {
    let path = Path::new(ROOT).join(file);
    let committed = fs::read_to_string(&path).unwrap();
    let generated = regenerate(&committed);
    if env::var_os("UPDATE").is_some() {
        fs::write(path, generated).unwrap();
        return;
    }
    assert!(
        committed == generated,
        "{file} is stale: run `UPDATE=1 cargo test --test e2e config::schema`"
    );
}

#[test]
fn the_committed_schema_is_the_one_that_the_types_give() {
    assert_up_to_date("schema/config.schema.json", |_| {
        ConfigDir::new().run(&["schema"]).stdout
    });
}

#[test]
fn the_reference_is_the_one_that_the_schema_gives() {
    let reference = reference::render(&generate());
    assert_up_to_date("docs/config.md", |page| {
        format!(
            "{}{GENERATED_MARKER}{reference}",
            page.split_once(GENERATED_MARKER).unwrap().0
        )
    });
}

/// The deepest key in the example has fewer parts than this.
const MAX_DEPTH: usize = 8;

/// Prints a JSON list that says for each document whether it is valid.
const PYTHON_VALIDATOR: &str = "import json, sys, jsonschema
schema, documents = (json.load(open(path, encoding='utf-8')) for path in sys.argv[1:])
kind = jsonschema.validators.validator_for(schema)
kind.check_schema(schema)
print(json.dumps(list(map(kind(schema).is_valid, documents))))";

struct Variant {
    document: Value,
    /// In dotted form.
    changed_key: String,
}

fn all_keys(value: &Value) -> Vec<key::Key> {
    (1..MAX_DEPTH)
        .flat_map(|depth| key::matching(value, &vec!["*"; depth].join(".")))
        .collect()
}

/// The config itself, and then a document for each of its keys with each kind of value.
fn variants_of(config: &Value) -> Vec<Variant> {
    let values = json!([null, true, -1, 7, 5_000_000_000u64, 0.5, "a b", [], ["a"], [1], {}, {"env": "A"}, {"odd": 1}]);
    let mut variants = vec![Variant {
        document: config.clone(),
        changed_key: String::new(),
    }];
    for key in all_keys(config) {
        // A layer may be partial, so a document has only the key, or the whole list that it is in.
        let enclosing_list = (1..key.len())
            .map(|depth| &key[..depth])
            .find(|outer| key::get(config, outer).unwrap().is_array());
        let kept = enclosing_list.unwrap_or(&key);
        for value in values.as_array().unwrap() {
            let mut document = key::nest(kept, key::get(config, kept).unwrap().clone());
            *key::get_mut(&mut document, &key).unwrap() = value.clone();
            variants.push(Variant {
                document,
                changed_key: key::dotted(&key),
            });
        }
    }
    variants
}

fn validate_with_python(dir: &ConfigDir, variants: &[Variant]) -> Vec<bool> {
    let documents: Vec<_> = variants.iter().map(|variant| &variant.document).collect();
    dir.write("documents.json", json!(documents).to_string());
    let output = Command::new(test_tool("py/bin/python"))
        .args(["-c", PYTHON_VALIDATOR])
        .arg(Path::new(ROOT).join("schema/config.schema.json"))
        .arg(dir.path("documents.json"))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn an_independent_validator_and_the_loader_refuse_the_same_documents() {
    // With every default filled in, the example has most of the keys that there are.
    let dir = ConfigDir::new();
    dir.write("config.toml", example());
    let shown = dir.run(&["config", "show", "--json"]).json();
    let variants = variants_of(&shown["config"]);
    let verdicts = validate_with_python(&dir, &variants);
    assert!(verdicts[0]);
    assert_eq!(verdicts.len(), variants.len());

    let source = config::Source {
        read_secrets: false,
        ..dir.source()
    };
    for (variant, is_valid) in variants.iter().zip(&verdicts) {
        let Variant {
            document,
            changed_key,
        } = variant;
        if *is_valid {
            let typed = serde_json::from_value::<Config>(document.clone());
            // A schema cannot say whether a string is an address.
            assert!(
                typed.is_ok() || document["daemon"]["listen"].is_string(),
                "only the schema accepts {document}"
            );
        } else {
            let diagnostics = config::load_merged(document.clone(), &source).diagnostics;
            let blames_changed_key = diagnostics.with_severity(Severity::Error).any(|error| {
                error.key.starts_with(changed_key) || changed_key.starts_with(&error.key)
            });
            assert!(blames_changed_key, "only the loader accepts {document}");
        }
    }
    let accepted = verdicts.iter().filter(|is_valid| **is_valid).count();
    println!("{accepted} of {} documents were valid", verdicts.len());
    assert!(accepted > 300);
    assert!(verdicts.len() - accepted > 300);
}
