//! Validates the merged config against the schema, and puts each error into plain words.

use std::{collections::BTreeSet, sync::LazyLock};

use jsonschema::{ValidationError, Validator, error::ValidationErrorKind as Kind};
use serde_json::Value;

use super::{
    key::{self, Key},
    problem::Problems,
    schema::{describe, generate, tables_with_key},
    secret_patterns::REFERENCE_FORMS,
    suggest::{closest, did_you_mean},
};
use crate::domain::text::clip;

/// How much of a wrong value a message quotes.
const MAX_QUOTED_BYTES: usize = 60;

/// How many tables a message lists for a key that is in the wrong one.
const MAX_LISTED_TABLES: usize = 6;

const NAME_FIX: &str = "use up to 48 letters and digits, with single `-` or `_` between them";

static SCHEMA: LazyLock<Value> = LazyLock::new(generate);

static VALIDATOR: LazyLock<Validator> =
    LazyLock::new(|| jsonschema::draft7::new(&SCHEMA).expect("schemars writes valid schemas"));

/// Reports every value that the schema refuses. Returns the keys to leave out of further checks.
pub fn report(merged: &Value, problems: &mut Problems) -> BTreeSet<Key> {
    let mut reporter = Reporter {
        merged,
        problems,
        left_out: BTreeSet::new(),
    };
    if !VALIDATOR.is_valid(merged) {
        for error in VALIDATOR.iter_errors(merged) {
            reporter.report(&error);
        }
    }
    reporter.left_out
}

struct Reporter<'a> {
    merged: &'a Value,
    problems: &'a mut Problems,
    left_out: BTreeSet<Key>,
}

impl Reporter<'_> {
    fn report(&mut self, error: &ValidationError) {
        let key = key_of(error);
        let node = failed_node(error);
        if let Kind::AdditionalProperties { unexpected } = error.kind() {
            for name in unexpected {
                self.report_unknown_key(&key, name, node);
            }
        } else if let Some(inner_errors) = errors_of_intended_alternative(error) {
            for inner_error in inner_errors {
                self.report(inner_error);
            }
        } else {
            let MessageAndFix { message, fix } = explain(error, node);
            self.problems.error(&key, message).fix(fix);
            self.left_out.insert(key);
        }
    }

    fn report_unknown_key(&mut self, table: &[String], name: &str, table_node: &Value) {
        let key = key::join(table, &[name]);
        self.left_out.insert(key.clone());
        let Some(properties) = table_node["properties"].as_object() else {
            // The user chooses the names in this table, as in `[groups]`.
            self.problems
                .error(&key, "this is not a name")
                .fix(NAME_FIX)
                .point_at_name();
            return;
        };
        let known: Vec<_> = properties.keys().map(String::as_str).collect();
        let fix = did_you_mean(name, known.iter().copied())
            .unwrap_or_else(|| fix_for_unknown_key(name, &known));
        self.problems
            .error(&key, "unknown key")
            .fix(fix)
            .point_at_name();

        // The key that was meant must not be reported as missing as well.
        if let Some(intended_name) = closest(name, known) {
            let intended_key = key::join(table, &[intended_name]);
            if key::get(self.merged, &intended_key).is_none() {
                self.left_out.insert(intended_key);
            }
        }
    }
}

/// Names the other tables that have a key called `name`, and lists the `known` keys of this one.
fn fix_for_unknown_key(name: &str, known: &[&str]) -> String {
    let keys_here = format!("the keys here are {}", known.join(", "));
    let tables: Vec<_> = tables_with_key(&SCHEMA, name)
        .iter()
        .take(MAX_LISTED_TABLES)
        .map(|table| describe_table(table))
        .collect();
    if tables.is_empty() {
        return keys_here;
    }
    format!("it belongs in {}; {keys_here}", tables.join(" or "))
}

fn describe_table(table: &[String]) -> String {
    if table.is_empty() {
        "the top level (above the first table)".into()
    } else {
        format!("[{}]", key::dotted(table))
    }
}

/// The key of the wrong value. The validator gives it as a JSON pointer.
fn key_of(error: &ValidationError) -> Key {
    let parts = error.instance_path().as_str().split('/').skip(1);
    parts
        .map(|part| part.replace("~1", "/").replace("~0", "~"))
        .collect()
}

/// The node of the schema whose keyword failed.
fn failed_node(error: &ValidationError) -> &'static Value {
    let keyword_path = error.schema_path().as_str();
    let node_path = keyword_path
        .rsplit_once('/')
        .map_or("", |(node, _keyword)| node);
    SCHEMA.pointer(node_path).unwrap_or(&Value::Null)
}

/// When a value fits none of several alternatives, the one of the right type is what was meant.
fn errors_of_intended_alternative<'a>(
    error: &'a ValidationError,
) -> Option<&'a [ValidationError<'static>]> {
    let Kind::AnyOf { context } = error.kind() else {
        return None;
    };
    context
        .iter()
        .map(Vec::as_slice)
        .find(|errors| !errors.iter().all(|inner| is_type_mismatch(inner, error)))
}

/// Whether `inner` only says that the value at `outer` is of another type.
fn is_type_mismatch(inner: &ValidationError, outer: &ValidationError) -> bool {
    if inner.instance_path() != outer.instance_path() {
        return false;
    }
    match inner.kind() {
        Kind::Type { .. } => true,
        Kind::Enum { .. } => !inner.instance().is_string(),
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => context
            .iter()
            .flatten()
            .all(|deeper| is_type_mismatch(deeper, outer)),
        _ => false,
    }
}

struct MessageAndFix {
    message: String,
    fix: String,
}

fn explain(error: &ValidationError, node: &Value) -> MessageAndFix {
    let value = error.instance();
    let quoted = clip(&value.to_string(), MAX_QUOTED_BYTES);
    if *node == SCHEMA["definitions"]["Span"] {
        return MessageAndFix {
            message: format!("{quoted} is not a duration"),
            fix: "write one such as \"30s\" or \"1h 30m\"".into(),
        };
    }
    let write_what_fits = || format!("write {}", describe(&SCHEMA, node));
    match error.kind() {
        Kind::Required { property } => MessageAndFix {
            message: format!("the key {property} is required here"),
            fix: "add it".into(),
        },
        Kind::AnyOf { .. } | Kind::Type { .. } => MessageAndFix {
            message: format!("this is {}", type_in_words(value)),
            fix: write_what_fits(),
        },
        Kind::OneOfNotValid { .. } => MessageAndFix {
            message: "this is not a reference to a secret".into(),
            fix: format!("write {REFERENCE_FORMS}"),
        },
        Kind::Enum { options } => {
            let choices = options.as_array().into_iter().flatten();
            let typed = value.as_str().unwrap_or_default();
            let suggestion = did_you_mean(typed, choices.filter_map(Value::as_str));
            MessageAndFix {
                message: format!("{quoted} is not one of the choices"),
                fix: suggestion.unwrap_or_else(write_what_fits),
            }
        }
        Kind::Pattern { pattern } if pattern.contains("pypi") => MessageAndFix {
            message: format!("{quoted} is not a package"),
            fix: "write \"npm:NAME@VERSION\" or \"pypi:NAME==VERSION\"".into(),
        },
        Kind::Pattern { pattern } if pattern.contains(':') => MessageAndFix {
            message: format!("{quoted} is not of the form \"skill:id\""),
            fix: "put the skill's name and a colon first".into(),
        },
        Kind::Pattern { .. } | Kind::MaxLength { .. } => MessageAndFix {
            message: format!("{quoted} is not a name"),
            fix: NAME_FIX.into(),
        },
        Kind::Minimum { limit } => MessageAndFix {
            message: format!("{quoted} is too small"),
            fix: format!("write at least {limit}"),
        },
        Kind::Maximum { limit } => MessageAndFix {
            message: format!("{quoted} is too large"),
            fix: format!("write at most {limit}"),
        },
        _ => MessageAndFix {
            message: error.masked_with("this").to_string(),
            fix: "see docs/config.md".into(),
        },
    }
}

fn type_in_words(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a table",
    }
}
