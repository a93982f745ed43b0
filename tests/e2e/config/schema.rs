//! The schema, the reference that is made from it, and another validator's view of it.

use std::{env, fs, path::Path, process::Command};

use nonnaclaw::config::{
    diagnostics::Severity,
    key,
    schema::{describe, generate},
    types::Config,
    {self},
};
use serde_json::{Value, json};

use super::{Dir, ROOT, example};
use crate::harness::test_tool;

const MARK: &str = "<!-- The rest of this page is generated from the schema. -->\n";

#[track_caller]
fn is_fresh(file: &str, fresh: impl Fn(&str) -> String) {
    let path = Path::new(ROOT).join(file);
    let committed = fs::read_to_string(&path).unwrap();
    if env::var_os("UPDATE").is_some() {
        return fs::write(path, fresh(&committed)).unwrap();
    }
    assert!(
        committed == fresh(&committed),
        "{file} is stale: run `UPDATE=1 cargo test --test e2e config::schema`"
    );
}

#[test]
fn the_committed_schema_is_the_one_that_the_types_give() {
    is_fresh("schema/config.schema.json", |_| {
        Dir::new().run(&["schema"]).stdout
    });
}

#[test]
fn the_reference_is_the_one_that_the_schema_gives() {
    let schema = generate();
    let reference = Reference {
        schema: &schema,
        seen: vec![],
    }
    .section("", &schema, "");
    is_fresh("docs/config.md", |page| {
        format!("{}{MARK}{reference}", page.split_once(MARK).unwrap().0)
    });
}

struct Reference<'a> {
    schema: &'a Value,
    /// Each table that has a section, and its name there.
    seen: Vec<(&'a Value, String)>,
}

impl<'a> Reference<'a> {
    /// The table that a key holds, and what stands between the two in a key.
    fn table_in(&self, node: &'a Value) -> Option<(&'a Value, String)> {
        let under = |inner: &'a Value, step| {
            self.table_in(inner)
                .map(|(table, rest)| (table, format!("{step}{rest}")))
        };
        let node = node["$ref"]
            .as_str()
            .map_or(Some(node), |to| self.schema.pointer(&to[1..]))?;
        let mut named = node["patternProperties"]
            .as_object()
            .into_iter()
            .flat_map(|all| all.values());
        let mut either = ["allOf", "anyOf"]
            .into_iter()
            .filter_map(|list| node[list].as_array())
            .flatten();
        match node {
            Value::Object(fields) if fields.contains_key("properties") => {
                Some((node, String::new()))
            }
            Value::Object(_) => (either.find_map(|one| self.table_in(one)))
                .or_else(|| {
                    under(
                        named.next().unwrap_or(&node["additionalProperties"]),
                        ".NAME",
                    )
                })
                .or_else(|| under(&node["items"], "[]")),
            _ => None,
        }
    }

    fn section(&mut self, path: &str, table: &'a Value, about: &str) -> String {
        let title = if path.is_empty() {
            "The top level".into()
        } else {
            format!("`{path}`")
        };
        let (mut text, mut below) = (
            format!("\n### {title}\n\n{about}| Key | Takes | Meaning |\n|---|---|---|\n"),
            String::new(),
        );
        let inherited = &self.schema["definitions"]["GroupSettings"]["properties"];
        let own = |(name, _): &(&String, _)| path != "groups.NAME" || inherited.get(name).is_none();
        for (name, node) in table["properties"].as_object().unwrap().iter().filter(own) {
            let mut meaning = node["description"]
                .as_str()
                .unwrap_or_default()
                .replace('*', "\\*");
            if let Some((inner, step)) = self.table_in(node) {
                let path = format!("{path}.{name}{step}")
                    .trim_start_matches('.')
                    .to_owned();
                if !self.seen.iter().any(|(seen, _)| std::ptr::eq(*seen, inner)) {
                    self.seen.push((inner, path.clone()));
                    let more = if path == "groups.NAME" {
                        " It also takes every key of `defaults`."
                    } else {
                        ""
                    };
                    below += &self.section(
                        &path,
                        inner,
                        &format!("{}{more}\n\n", inner["description"].as_str().unwrap()),
                    );
                }
                let (_, title) = self
                    .seen
                    .iter()
                    .find(|(seen, _)| std::ptr::eq(*seen, inner))
                    .unwrap();
                meaning += &format!(
                    " Keys: [`{title}`](#{}).",
                    title.to_lowercase().replace(['.', '[', ']'], "")
                );
            } else if let Some(default) = node
                .get("default")
                .filter(|default| ![json!([]), json!("")].contains(default))
            {
                meaning += &format!(" Default: `{default}`.");
            }
            let takes = describe(self.schema, node);
            let takes = takes
                .split(" or ")
                .map(|one| one.split(" such as ").next().unwrap())
                .collect::<Vec<_>>()
                .join(" or ");
            text += &format!("| `{name}` | {takes} | {} |\n", meaning.trim());
        }
        text + &below
    }
}

/// Every key in `value`.
fn keys(value: &Value) -> Vec<key::Key> {
    (1..8)
        .flat_map(|depth| key::matching(value, &vec!["*"; depth].join(".")))
        .collect()
}

#[test]
fn an_independent_validator_and_the_loader_refuse_the_same_documents() {
    // The example with every default filled in has most keys. Each is then given each kind of value.
    let dir = Dir::new();
    let whole = dir
        .write("config.toml", example())
        .run(&["config", "show", "--json"])
        .json()["config"]
        .take();
    let values = json!([null, true, -1, 7, 5_000_000_000u64, 0.5, "a b", [], ["a"], [1], {}, {"env": "A"}, {"odd": 1}]);
    let (mut documents, mut changed) = (vec![whole.clone()], vec![String::new()]);
    for key in keys(&whole) {
        // A layer may be partial, so the key stands alone, or with the rest of its list.
        let list = (1..key.len())
            .find(|depth| key::get(&whole, &key[..*depth]).unwrap().is_array())
            .unwrap_or(key.len());
        for value in values.as_array().unwrap() {
            let mut document = key::nest(
                &key[..list],
                key::get(&whole, &key[..list]).unwrap().clone(),
            );
            *key::get_mut(&mut document, &key).unwrap() = value.clone();
            documents.push(document);
            changed.push(key::dotted(&key));
        }
    }
    dir.write("documents.json", json!(documents).to_string());
    let script = "import json, sys, jsonschema
schema, documents = (json.load(open(path, encoding='utf-8')) for path in sys.argv[1:])
kind = jsonschema.validators.validator_for(schema)
kind.check_schema(schema)
print(json.dumps(list(map(kind(schema).is_valid, documents))))";
    let mut python = Command::new(test_tool("py/bin/python"));
    python
        .args(["-c", script])
        .arg(Path::new(ROOT).join("schema/config.schema.json"))
        .arg(dir.path("documents.json"));
    let output = python.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let verdicts: Vec<bool> = serde_json::from_slice(&output.stdout).unwrap();

    assert!(verdicts[0] && verdicts.len() == documents.len());
    for ((document, changed), valid) in documents.into_iter().zip(changed).zip(&verdicts) {
        let typed = serde_json::from_value::<Config>(document.clone());
        if *valid {
            // Whether a text is an address is a matter of meaning.
            assert!(
                typed.is_ok() || document["daemon"]["listen"].is_string(),
                "only the schema accepts {document}"
            );
        } else {
            let source = config::Source {
                secrets: false,
                ..dir.source()
            };
            let found = config::load_merged(document.clone(), &source).diagnostics;
            let blamed = found
                .of(Severity::Error)
                .any(|error| error.key.starts_with(&changed) || changed.starts_with(&error.key));
            assert!(blamed, "only the loader accepts {document}");
        }
    }
    let accepted = verdicts.iter().filter(|valid| **valid).count();
    println!("{accepted} of {} documents were valid", verdicts.len());
    assert!(accepted > 300 && verdicts.len() - accepted > 300);
}
