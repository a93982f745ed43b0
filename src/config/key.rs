//! The path of a value in the config, such as `["groups", "family", "chats", "0"]`.

use serde_json::Value;

pub type Key = Vec<String>;

pub fn of(parts: &[impl AsRef<str>]) -> Key {
    parts.iter().map(|part| part.as_ref().into()).collect()
}

/// `key`, and then `more`.
pub fn join(key: &[impl AsRef<str>], more: &[&str]) -> Key {
    key.iter()
        .map(AsRef::as_ref)
        .chain(more.iter().copied())
        .map(Into::into)
        .collect()
}

/// As TOML spells it.
pub fn dotted(key: &[String]) -> String {
    let bare = |part: &str| {
        !part.is_empty()
            && part
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    let parts = key.iter().map(|part| {
        if bare(part) {
            part.clone()
        } else {
            Value::from(&**part).to_string()
        }
    });
    parts.collect::<Vec<_>>().join(".")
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
    key.iter().rev().fold(value, |inner, part| {
        [(part.as_ref(), inner)].into_iter().collect()
    })
}

/// The keys in `value` that fit a dotted pattern, in which `*` is any key or index.
pub fn matching(value: &Value, pattern: &str) -> Vec<Key> {
    let mut found = vec![];
    gather(
        value,
        &pattern.split('.').collect::<Vec<_>>(),
        &mut vec![],
        &mut found,
    );
    found
}

fn gather(value: &Value, pattern: &[&str], key: &mut Key, found: &mut Vec<Key>) {
    let [part, rest @ ..] = pattern else {
        return found.push(key.clone());
    };
    let mut enter = |part: &str, item| {
        key.push(part.into());
        gather(item, rest, key, found);
        key.pop();
    };
    match (value, *part) {
        (Value::Array(items), "*") => items
            .iter()
            .enumerate()
            .for_each(|(at, item)| enter(&at.to_string(), item)),
        (Value::Object(table), "*") => table.iter().for_each(|(name, item)| enter(name, item)),
        _ => value
            .get(part)
            .into_iter()
            .for_each(|item| enter(part, item)),
    }
}
