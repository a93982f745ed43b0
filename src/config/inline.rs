//! Finds secrets that are written in the config itself, so that they are refused and never shown.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use super::{
    key::{self, Key},
    layers::Layers,
    problem::Problems,
};

/// Stands for a secret in the merged config.
pub const HIDDEN: &str = "<hidden>";
pub const REFERENCE: &str = "{ env = \"NAME\" }, { file = \"PATH\" } or { credential = \"NAME\" }";

/// How the name of a variable, header, flag or parameter ends when it holds a credential.
const NAME: &str = "(token|secret|password|passwd|passphrase|authorization|cookie|(api|access|secret|private)[-_]?key)";

fn regex(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("the pattern is a constant")
}

static NAMED: LazyLock<Regex> = LazyLock::new(|| regex(&format!("(?i)({NAME}|[-_]pass)$")));
/// Text that is a credential wherever it stands: a vendor's key, a PEM key, a password in a URL.
static SHAPED: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"\b(sk-(ant-|proj-)[\w-]{8}|sk-[A-Za-z0-9]{20}|gh[pousr]_\w{16}|github_pat_\w{16}|glpat-[\w-]{16}",
        r"|xox[a-z]-[\w-]{10}|AKIA[A-Z0-9]{16}|AIza[\w-]{30})|PRIVATE KEY-----|://[^/\s:@]*:[^/\s@]+@",
    ))
});
/// A credential within an argument or an address.
static ASSIGNED: LazyLock<Regex> =
    LazyLock::new(|| regex(&format!(r"(?i)({NAME}|[?&]key)(=|: )(bearer )?[^\s/~{{$&]|\bbearer [\w.~+/-]{{8}}")));

/// Reports each secret in any layer, even one that a higher layer replaces, and hides it.
pub fn refuse(layers: &mut Layers, merged: &mut Value, problems: &mut Problems) {
    for (at, layer) in layers.all.iter_mut().enumerate() {
        for key in find(&layer.value, merged) {
            let fix = match key.iter().rev().nth(1).map(String::as_str) {
                _ if key.len() == 3 && key[2] == "url" => "put it in `headers`, as a reference",
                Some("args") => "pass it in `env`, as a reference",
                _ => &format!("write a reference: {REFERENCE}"),
            };
            problems.error(&key, "a secret is written in the config").fix(fix).layer = Some(at);
            layer.hidden.push(key);
        }
    }
    for key in find(merged, merged) {
        key::get_mut(merged, &key).into_iter().for_each(|secret| *secret = HIDDEN.into());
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
fn walk(value: &Value, before: Option<&Value>, key: &mut Key, visit: &mut impl FnMut(&Key, &Value, Option<&Value>)) {
    let mut enter = |part: String, item, before| {
        key.push(part);
        walk(item, before, key, visit);
        key.pop();
    };
    match value {
        Value::Object(table) => table.iter().for_each(|(name, item)| enter(name.clone(), item, None)),
        Value::Array(items) => (0..items.len()).for_each(|at| enter(at.to_string(), &items[at], items[..at].last())),
        Value::String(_) | Value::Number(_) => visit(key, value, before),
        Value::Bool(_) | Value::Null => {}
    }
}

fn is_secret(key: &[String], value: &Value, before: Option<&Value>, merged: &Value) -> bool {
    let [section, inner @ .., name] = key else {
        return value.as_str().is_some_and(|text| SHAPED.is_match(text.as_bytes()));
    };
    let text = value.as_str().unwrap_or("0");
    let (table, bytes) = (inner.last().map_or("", String::as_str), text.as_bytes());
    // A pin and a var have no way to be a reference, and often have such names.
    if text.is_empty() || inner.iter().skip(1).any(|table| table == "pin" || table == "vars") {
        return false;
    }
    let could_be = !text.starts_with(['/', '~', '{', '$']) && !["true", "false"].contains(&text);
    let named = |name: &str| could_be && NAMED.is_match(name.as_bytes());
    let listed = || {
        let skill = if section == "scopes" { merged["scopes"][&inner[0]]["skill"].as_str() } else { Some(&*inner[0]) };
        let secrets = merged["skills"][skill.unwrap_or_default()]["secrets"].as_array();
        secrets.is_some_and(|secrets| secrets.iter().any(|secret| secret == name))
    };
    SHAPED.is_match(bytes)
        || match (section.as_str(), inner.len(), table) {
            ("models" | "groups", 1, _) => {
                name == "key" || name.ends_with("token") || named(name) || is_url(name, bytes)
            }
            ("skills" | "scopes", 2.., "env" | "headers") => listed() || named(name) || ASSIGNED.is_match(bytes),
            ("skills", 2.., "args") => {
                let flag = before.and_then(Value::as_str).filter(|flag| flag.starts_with('-'));
                ASSIGNED.is_match(bytes) || (!text.starts_with('-') && flag.is_some_and(named))
            }
            // Under a misspelt table it is no less a secret.
            ("skills" | "scopes", 1.., _) => listed() || named(name) || is_url(name, bytes),
            _ => false,
        }
}

fn is_url(name: &str, text: &[u8]) -> bool {
    name == "url" && ASSIGNED.is_match(text)
}

/// The part of a line to mask in a file that did not parse, going by the line, the one before it
/// and its table's header.
pub fn doubtful(text: &str, line: Range<usize>) -> Option<Range<usize>> {
    let mut before = text[..line.start].lines().rev();
    let open =
        before.clone().next().filter(|last| !last.contains(['=', ':']) || last.trim_end().ends_with([',', '[', '{']));
    let context = [Some(&text[line.clone()]), open, before.find(|line| line.trim_start().starts_with('['))];
    let suspect = regex(&format!("(?i){NAME}|key|pass|env|header|url|args"));
    let doubt =
        context.iter().flatten().any(|text| suspect.is_match(text.as_bytes()) || SHAPED.is_match(text.as_bytes()));
    let name = regex(r#"^\s*(\[[\w.-]*\]?|[\w.-]+\s*=|"[\w.-]+"\s*:)"#).find(text[line.clone()].as_bytes());
    doubt.then(|| line.start + name.map_or(0, |name| name.end())..line.end)
}
