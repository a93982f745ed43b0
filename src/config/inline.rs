//! Finds secrets that are written in the config itself, so that they are refused and never shown.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use super::{
    key::{
        Key, {self},
    },
    layers::Layers,
    problem::{Problems, closest},
};

/// Stands for a secret in the merged config.
const HIDDEN: &str = "<hidden>";
pub const REFERENCE: &str = "{ env = \"NAME\" }, { file = \"PATH\" } or { credential = \"NAME\" }";

/// How the name of a variable, header, flag or parameter ends when it holds a credential.
const NAME: &str = "(token|secret|password|passwd|passphrase|authorization|cookie|(api|access|secret|private)[-_]?key)";

fn regex(pattern: &str) -> Regex {
    RegexBuilder::new(pattern)
        .unicode(false)
        .build()
        .expect("the pattern is a constant")
}

static NAMED: LazyLock<Regex> = LazyLock::new(|| regex(&format!("(?i)({NAME}|[-_]pass)$")));
/// Text that is a credential wherever it stands: a vendor's key, a PEM key, a password in a URL.
static SHAPED: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"\b(sk-(ant-|proj-)[\w-]{8}|sk-[A-Za-z0-9]{20}|gh[pousr]_\w{16}|github_pat_\w{16}|glpat-[\w-]{16}",
        r"|xox[a-z]-[\w-]{10}|AKIA[A-Z0-9]{16}|AIza[\w-]{30})[\w-]*|PRIVATE KEY-----.*|://[^/\s:@]*:[^/\s@$][^/\s@]*@",
    ))
});
/// A credential within an argument or an address.
static ASSIGNED: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        r"(?i)({NAME}|[?&]key)(=|: ?)(basic )?[^\s/~{{$&]\S*$|\bbearer [\w.~+/-]{{8}}"
    ))
});

/// Reports each secret in any layer, even one that a higher layer replaces, and hides it.
pub fn refuse(layers: &mut Layers, merged: &mut Value, problems: &mut Problems) {
    for (at, layer) in layers.all.iter_mut().enumerate() {
        for key in find(&layer.value, merged) {
            let fix = match key.iter().rev().nth(1).map(String::as_str) {
                _ if key.len() == 3 && key[2] == "url" => "put it in `headers`, as a reference",
                Some("args") => "pass it in `env`, as a reference",
                _ => &format!("write a reference: {REFERENCE}"),
            };
            problems
                .error(&key, "a secret is written in the config")
                .fix(fix)
                .layer = Some(at);
            layer.hidden.push(key);
        }
    }
    if layers.all.iter().all(|layer| layer.hidden.is_empty()) {
        return;
    }
    for key in find(merged, merged) {
        if let Some(secret) = key::get_mut(merged, &key) {
            *secret = HIDDEN.into();
        }
        problems.hidden.insert(key);
    }
}

fn find(layer: &Value, merged: &Value) -> Vec<Key> {
    let mut found = vec![];
    walk(layer, None, &mut vec![], &mut |key, value, before| {
        found.extend(is_secret(key, value, before, merged).then(|| key::of(key)));
    });
    found
}

/// Visits each text and number, with the item before it in its list.
fn walk(
    value: &Value,
    before: Option<&Value>,
    key: &mut Key,
    visit: &mut impl FnMut(&Key, &Value, Option<&Value>),
) {
    let mut enter = |part: String, item, before| {
        key.push(part);
        walk(item, before, key, visit);
        key.pop();
    };
    match value {
        Value::Object(table) => table
            .iter()
            .for_each(|(name, item)| enter(name.clone(), item, None)),
        Value::Array(items) => {
            (0..items.len()).for_each(|at| enter(at.to_string(), &items[at], items[..at].last()))
        }
        Value::String(_) | Value::Number(_) => visit(key, value, before),
        Value::Bool(_) | Value::Null => {}
    }
}

/// Whether the loader would refuse this as the value of a skill's variable.
pub fn looks_secret(name: &str, value: &str) -> bool {
    is_secret(
        &["skills", "any", "env", name].map(String::from),
        &value.into(),
        None,
        &Value::Null,
    )
}

fn is_secret(key: &[String], value: &Value, before: Option<&Value>, merged: &Value) -> bool {
    let text = value.as_str().unwrap_or("0");
    let key: Vec<_> = key.iter().map(String::as_str).collect();
    // A pin and a var have no way to be a reference, and often have such names.
    if text.is_empty()
        || key
            .iter()
            .skip(2)
            .any(|table| ["pin", "vars"].contains(table))
    {
        return false;
    }
    let is_setting = text.starts_with(['/', '~'])
        || text.starts_with("{state}")
        || ["true", "false"].contains(&text);
    let named = |name: &str| !is_setting && NAMED.is_match(name.as_bytes());
    let assigned = || ASSIGNED.is_match(text.as_bytes());
    let listed = |name: &str| {
        let skill = if key[0] == "scopes" {
            merged["scopes"][key[1]]["skill"].as_str()
        } else {
            Some(key[1])
        };
        let secrets = merged["skills"][skill.unwrap_or_default()]["secrets"].as_array();
        secrets.is_some_and(|secrets| secrets.iter().any(|secret| secret == name))
    };
    // A secret is no less one under a misspelt key, or inside a table that is not a reference.
    SHAPED.is_match(text.as_bytes())
        || match key[..] {
            ["models" | "groups", _, _, "env" | "file" | "credential"] => false,
            ["models", _, name, ..] if closest(name, ["key", "oauth_token"]).is_some() => true,
            ["groups", _, name, ..] if closest(name, ["token"]).is_some() => true,
            [
                _,
                _,
                ..,
                "env" | "headers",
                _,
                "env" | "file" | "credential",
            ] => false,
            [_, _, .., "env" | "headers", name] => listed(name) || named(name) || assigned(),
            [_, _, .., "env" | "headers", name, _] => listed(name) || named(name),
            ["skills", _, .., "args", _] => {
                let flag = before
                    .and_then(Value::as_str)
                    .filter(|flag| flag.starts_with('-'));
                assigned() || (!text.starts_with(['-', '$']) && flag.is_some_and(named))
            }
            [_, _, "args" | "env" | "headers"] | [.., "url" | "command"] => assigned(),
            [_, _, .., name] => name == "key" || listed(name) || named(name),
            [.., name] => name == "key" || named(name),
            [] => false,
        }
}

/// Where a line has evident credentials, such as in a comment or a pin.
pub fn evident(text: &str, line: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    SHAPED
        .find_iter(text[line.clone()].as_bytes())
        .map(move |hit| line.start + hit.start()..line.start + hit.end())
}

/// `text` without its evident credentials, for a message that quotes a key or a value.
pub fn masked(text: &str) -> String {
    String::from_utf8_lossy(&SHAPED.replace_all(text.as_bytes(), HIDDEN.as_bytes())).into()
}

/// The part of a line to mask in a file that did not parse, going by the line, the one before it
/// and its table's header.
pub fn doubtful(text: &str, line: Range<usize>) -> Option<Range<usize>> {
    let mut before = text[..line.start].lines().rev();
    let open = before
        .clone()
        .next()
        .filter(|last| !last.contains(['=', ':']) || last.trim_end().ends_with([',', '[', '{']));
    let context = [
        Some(&text[line.clone()]),
        open,
        before.find(|line| line.trim_start().starts_with('[')),
    ];
    let suspect = regex(&format!("(?i){NAME}|key|pass|env|header|url|args"));
    let doubt = context
        .iter()
        .flatten()
        .any(|text| suspect.is_match(text.as_bytes()) || SHAPED.is_match(text.as_bytes()));
    let name = regex(r#"^\s*(\[[\w.-]*\]?|[\w.-]+\s*=|"[\w.-]+"\s*:)"#)
        .find(text[line.clone()].as_bytes());
    doubt.then(|| line.start + name.map_or(0, |name| name.end())..line.end)
}
