//! Holds the merged config against the schema, and leaves out what does not fit.

use std::{collections::BTreeSet, sync::LazyLock};

use jsonschema::{ValidationError, error::ValidationErrorKind as Kind};
use serde::Deserialize;
use serde_json::Value;

use super::{
    inline::REFERENCE,
    key::{
        Key, {self},
    },
    problem::{Problems, closest, did_you_mean},
    schema::{describe, generate},
    types::Config,
};
use crate::domain::text::clip;

static SCHEMA: LazyLock<Value> = LazyLock::new(generate);

/// Reports all that has the wrong shape, and reads the rest.
pub fn typed(merged: &Value, problems: &mut Problems) -> Config {
    static VALIDATOR: LazyLock<jsonschema::Validator> =
        LazyLock::new(|| jsonschema::draft7::new(&SCHEMA).expect("schemars writes valid schemas"));
    let mut misfits = Misfits {
        merged,
        problems,
        left_out: BTreeSet::new(),
    };
    if !VALIDATOR.is_valid(merged) {
        VALIDATOR
            .iter_errors(merged)
            .for_each(|error| misfits.report(&error));
    }
    let config = Config::deserialize(merged)
        .ok()
        .filter(|_| misfits.left_out.is_empty())
        .unwrap_or_else(|| {
            // What a schema cannot say: whether a text is a duration or an address.
            misfits.unreadable(&[], &misfits.rest());
            Config::deserialize(misfits.rest()).unwrap_or_default()
        });
    let left_out = misfits.left_out;
    let lists = left_out.iter().filter_map(|key| Some(key.split_last()?.1));
    problems.shortened = lists
        .filter(|key| key::get(merged, key).is_some_and(Value::is_array))
        .map(Into::into)
        .collect();
    (problems.left_out, problems.of_shape) = (left_out, problems.found.len());
    config
}

struct Misfits<'a> {
    merged: &'a Value,
    problems: &'a mut Problems,
    left_out: BTreeSet<Key>,
}

impl Misfits<'_> {
    fn report(&mut self, error: &ValidationError) {
        let parts = error.instance_path().as_str().split('/').skip(1);
        let key: Key = parts
            .map(|part| part.replace("~1", "/").replace("~0", "~"))
            .collect();
        let node = self.node(error);
        let found = clip(&error.instance().to_string(), 60);
        let (message, fix) = match error.kind() {
            Kind::AdditionalProperties { unexpected } => {
                return unexpected
                    .iter()
                    .for_each(|name| self.unknown(&key, name, error));
            }
            _ if *node == SCHEMA["definitions"]["Span"] => (
                format!("{found} is not a duration"),
                "write one such as \"30s\" or \"1h 30m\"".into(),
            ),
            Kind::Required { property } => (
                format!("the key {property} is required here"),
                "add it".into(),
            ),
            Kind::AnyOf { context } => {
                // Of the alternatives, go by the one of the right type.
                if let Some(meant) = context
                    .iter()
                    .find(|errors| !errors.iter().all(|inner| of_type(inner, error)))
                {
                    return meant.iter().for_each(|inner| self.report(inner));
                }
                (
                    format!("this is {}", kind_of(error.instance())),
                    format!("write {}", describe(&SCHEMA, node)),
                )
            }
            Kind::Type { .. } => (
                format!("this is {}", kind_of(error.instance())),
                format!("write {}", describe(&SCHEMA, node)),
            ),
            Kind::OneOfNotValid { .. } => (
                "this is not a reference to a secret".into(),
                format!("write {REFERENCE}"),
            ),
            Kind::Enum { options } => {
                let options = options
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_str);
                let near = did_you_mean(error.instance().as_str().unwrap_or_default(), options);
                (
                    format!("{found} is not one of the choices"),
                    near.unwrap_or(format!("write {}", describe(&SCHEMA, node))),
                )
            }
            Kind::Pattern { pattern } if pattern.contains(':') => (
                format!("{found} is not of the form \"skill:id\""),
                "put the skill's name and a colon first".into(),
            ),
            Kind::Pattern { .. } | Kind::MaxLength { .. } => {
                (format!("{found} is not a name"), NAME.into())
            }
            Kind::Minimum { limit } => (
                format!("{found} is too small"),
                format!("write at least {limit}"),
            ),
            Kind::Maximum { limit } => (
                format!("{found} is too large"),
                format!("write at most {limit}"),
            ),
            _ => (
                error.masked_with("this").to_string(),
                "see docs/config.md".into(),
            ),
        };
        self.problems.error(&key, message).fix(fix);
        self.left_out.insert(key);
    }

    /// The schema whose keyword failed.
    fn node(&self, error: &ValidationError) -> &'static Value {
        let path = error.schema_path().as_str();
        SCHEMA
            .pointer(path.rsplit_once('/').map_or("", |(node, _)| node))
            .unwrap_or(&Value::Null)
    }

    fn unknown(&mut self, table: &[String], name: &str, error: &ValidationError) {
        let key = key::join(table, &[name]);
        let known = self.node(error)["properties"]
            .as_object()
            .map(|known| known.keys().map(String::as_str));
        let (message, fix) = match known {
            None => ("this is not a name", NAME.into()),
            Some(known) => {
                // Whatever the misspelt key was meant to set is not missing as well.
                let meant = closest(name, known.clone()).map(|meant| key::join(table, &[meant]));
                self.left_out
                    .extend(meant.filter(|meant| key::get(self.merged, meant).is_none()));
                let all = || {
                    format!(
                        "the keys here are {}",
                        known.clone().collect::<Vec<_>>().join(", ")
                    )
                };
                (
                    "unknown key",
                    did_you_mean(name, known.clone()).unwrap_or_else(all),
                )
            }
        };
        self.problems.error(&key, message).fix(fix).in_name = true;
        self.left_out.insert(key);
    }

    /// The config without what was left out.
    fn rest(&self) -> Value {
        without(self.merged, &[], &self.left_out)
    }

    /// Finds what serde refuses, by reading each part of `value` as a config of its own.
    fn unreadable(&mut self, key: &[String], value: &Value) -> bool {
        let Err(error) = Config::deserialize(key::nest(key, value.clone())) else {
            return false;
        };
        let parts = value.as_object().into_iter().flatten();
        let alone = Config::deserialize(key::nest(key, Value::Object(Default::default()))).is_ok();
        let mut in_a_part = false;
        if alone {
            for (name, part) in parts {
                in_a_part |= self.unreadable(&key::join(key, &[name]), part);
            }
        }
        if !in_a_part {
            let fix = if key == ["daemon", "listen"] {
                "write one such as \"127.0.0.1:19700\""
            } else {
                "correct the value"
            };
            self.problems.error(key, error.to_string()).fix(fix);
            self.left_out.insert(key.into());
        }
        true
    }
}

const NAME: &str = "use up to 48 letters and digits, with single `-` or `_` between them";

/// Whether `inner` only says that the value at `outer` is of another type.
fn of_type(inner: &ValidationError, outer: &ValidationError) -> bool {
    inner.instance_path() == outer.instance_path()
        && match inner.kind() {
            Kind::Type { .. } => true,
            Kind::Enum { .. } => !inner.instance().is_string(),
            Kind::AnyOf { context } | Kind::OneOfNotValid { context } => context
                .iter()
                .flatten()
                .all(|deeper| of_type(deeper, outer)),
            _ => false,
        }
}

fn without(value: &Value, key: &[String], left_out: &BTreeSet<Key>) -> Value {
    let kept = |part: &str, item| {
        let key = key::join(key, &[part]);
        // A mount is nothing without its `host`.
        let gone = left_out.contains(&key)
            || (value.is_array() && left_out.contains(&key::join(&key, &["host"])));
        (!gone).then(|| without(item, &key, left_out))
    };
    match value {
        Value::Object(table) => table
            .iter()
            .filter_map(|(name, item)| Some((name, kept(name, item)?)))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .filter_map(|(at, item)| kept(&at.to_string(), item))
            .collect(),
        _ => value.clone(),
    }
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a table",
    }
}
