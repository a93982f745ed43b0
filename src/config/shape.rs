//! Reads the merged config into its types. A value of the wrong shape is reported and left out, so
//! that the same run can find the mistakes in the rest.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    key::{self, Key},
    problem::Problems,
    schema_errors,
    types::Config,
};

/// Reports every value that has the wrong shape, and reads the rest.
pub fn read_config(merged: &Value, problems: &mut Problems) -> Config {
    let mut left_out = schema_errors::report(merged, problems);
    let config = match Config::deserialize(merged) {
        Ok(config) if left_out.is_empty() => config,
        _ => {
            // Serde checks what a schema cannot: whether a string is a duration or an address.
            let valid_by_schema = without_left_out(merged, &[], &left_out);
            report_serde_errors(&[], &valid_by_schema, &mut left_out, problems);
            let valid = without_left_out(merged, &[], &left_out);
            Config::deserialize(valid).unwrap_or_default()
        }
    };
    let shortened_lists = shortened_lists(merged, &left_out);
    problems.record_left_out(left_out, shortened_lists);
    config
}

/// Reads `value` as if it were the only value in a config, at `key`.
pub fn read_alone(key: &[String], value: Value) -> serde_json::Result<Config> {
    Config::deserialize(key::nest(key, value))
}

/// Finds the innermost values that serde refuses, by reading each part of `value` alone. Returns
/// whether there is any.
fn report_serde_errors(
    key: &[String],
    value: &Value,
    left_out: &mut BTreeSet<Key>,
    problems: &mut Problems,
) -> bool {
    let Err(error) = read_alone(key, value.clone()) else {
        return false;
    };
    let mut found_in_part = false;
    // The parts of a table can be read alone only if the table has no required key.
    if let Some(table) = value.as_object()
        && read_alone(key, Map::new().into()).is_ok()
    {
        for (name, part) in table {
            let part_key = key::join(key, &[name]);
            found_in_part |= report_serde_errors(&part_key, part, left_out, problems);
        }
    }
    if !found_in_part {
        // A table that lost a required key is not reported a second time.
        let lost_a_part = left_out.iter().any(|other| other.starts_with(key));
        left_out.insert(key.into());
        if lost_a_part && error.to_string().starts_with("missing field") {
            return true;
        }
        let fix = if key == ["daemon", "listen"] {
            "write one such as \"127.0.0.1:19700\""
        } else {
            "correct the value"
        };
        problems.error(key, error.to_string()).fix(fix);
    }
    true
}

/// A copy of `value`, which is at `key`, without the values that are left out.
fn without_left_out(value: &Value, key: &[String], left_out: &BTreeSet<Key>) -> Value {
    match value {
        Value::Object(table) => {
            let mut kept = Map::new();
            for (name, item) in table {
                let item_key = key::join(key, &[name]);
                if !left_out.contains(&item_key) {
                    kept.insert(name.clone(), without_left_out(item, &item_key, left_out));
                }
            }
            kept.into()
        }
        Value::Array(items) => {
            let mut kept = Vec::new();
            for (index, item) in items.iter().enumerate() {
                let item_key = key::join(key, &[&index.to_string()]);
                // A mount cannot be read without its `host`.
                let lost_its_host = left_out.contains(&key::join(&item_key, &["host"]));
                if !left_out.contains(&item_key) && !lost_its_host {
                    kept.push(without_left_out(item, &item_key, left_out));
                }
            }
            kept.into()
        }
        _ => value.clone(),
    }
}

/// The keys of the lists from which an item is left out.
fn shortened_lists(merged: &Value, left_out: &BTreeSet<Key>) -> BTreeSet<Key> {
    let mut lists = BTreeSet::new();
    for key in left_out {
        if let [parent @ .., _] = &key[..]
            && key::get(merged, parent).is_some_and(Value::is_array)
        {
            lists.insert(parent.into());
        }
    }
    lists
}
