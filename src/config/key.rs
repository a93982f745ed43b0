//! A key is the path of a value in the config, such as `["groups", "family", "chats", "0"]`.

use serde_json::Value;

pub type Key = Vec<String>;

pub fn of(parts: &[impl AsRef<str>]) -> Key {
    parts.iter().map(|part| part.as_ref().into()).collect()
}

/// `key` with `more` added to its end.
pub fn join(key: &[impl AsRef<str>], more: &[&str]) -> Key {
    let parts = key.iter().map(AsRef::as_ref).chain(more.iter().copied());
    parts.map(Into::into).collect()
}

/// The key as TOML writes it, such as `groups.family."a b"`.
pub fn dotted(key: &[String]) -> String {
    let parts: Vec<_> = key.iter().map(|part| quote_if_needed(part)).collect();
    parts.join(".")
}

fn quote_if_needed(part: &str) -> String {
    let is_bare = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if !part.is_empty() && part.bytes().all(is_bare) {
        part.into()
    } else {
        Value::from(part).to_string()
    }
}

pub fn get<'a>(value: &'a Value, key: &[impl AsRef<str>]) -> Option<&'a Value> {
    key.iter().try_fold(value, |value, part| match value {
        Value::Array(items) => items.get(part.as_ref().parse::<usize>().ok()?),
        _ => value.get(part.as_ref()),
    })
}

pub fn get_mut<'a>(value: &'a mut Value, key: &[String]) -> Option<&'a mut Value> {
    key.iter().try_fold(value, |value, part| match value {
        Value::Array(items) => items.get_mut(part.parse::<usize>().ok()?),
        _ => value.get_mut(part),
    })
}

/// A document that holds only `value`, at `key`.
pub fn nest(key: &[impl AsRef<str>], value: Value) -> Value {
    let mut document = value;
    for part in key.iter().rev() {
        document = Value::from_iter([(part.as_ref(), document)]);
    }
    document
}

/// The keys in `value` that match a dotted pattern, in which `*` stands for any name or index.
pub fn matching(value: &Value, pattern: &str) -> Vec<Key> {
    let pattern: Vec<_> = pattern.split('.').collect();
    let mut found = Vec::new();
    collect_matching(value, &pattern, &mut Key::new(), &mut found);
    found
}

/// `key` is the key of `value`, and `pattern` is what is left to match below it.
fn collect_matching(value: &Value, pattern: &[&str], key: &mut Key, found: &mut Vec<Key>) {
    let [first, rest @ ..] = pattern else {
        found.push(key.clone());
        return;
    };
    let mut descend = |part: &str, item| {
        key.push(part.into());
        collect_matching(item, rest, key, found);
        key.pop();
    };
    match (value, *first) {
        (Value::Array(items), "*") => {
            for (index, item) in items.iter().enumerate() {
                descend(&index.to_string(), item);
            }
        }
        (Value::Object(table), "*") => {
            for (name, item) in table {
                descend(name, item);
            }
        }
        (_, name) => {
            if let Some(item) = value.get(name) {
                descend(name, item);
            }
        }
    }
}
