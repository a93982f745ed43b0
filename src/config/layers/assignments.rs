//! The layers that set one key each: `NONNACLAW__…` variables and `--set` flags.

use std::path::Path;

use figment::providers::Env;
use serde_json::Value;

use super::{layer::Layer, stack::Layers, syntax::MAX_NESTING, toml_syntax};
use crate::config::{
    key::{self, Key},
    shape::read_alone,
};

const VARIABLE_PREFIX: &str = "NONNACLAW__";

/// The names of these layers, which a diagnostic shows in place of a file.
const VARIABLE_LAYER: &str = "environment";
const FLAG_LAYER: &str = "--set";

pub fn add_variables(layers: &mut Layers) {
    let environment = Env::prefixed(VARIABLE_PREFIX).lowercase(false);
    let mut variables: Vec<_> = environment
        .iter()
        .map(|(name, value)| (name.into_string(), value))
        .collect();
    variables.sort();
    for (name, value) in variables {
        let text = format!("{VARIABLE_PREFIX}{name}={value}");
        let key = key_of_variable(layers, &name);
        add_assignment(layers, VARIABLE_LAYER, text, key, &value);
    }
}

pub fn add_set_flags(layers: &mut Layers, flags: &[String]) {
    for flag in flags {
        match parse_flag(flag) {
            Some((key, value)) => add_assignment(layers, FLAG_LAYER, flag.clone(), key, value),
            // The error does not quote the flag. Without a key, nothing tells if it is a secret.
            None => layers.add_unreadable(
                Path::new(FLAG_LAYER),
                "expected KEY=VALUE",
                "write it as --set assistant.name=Nonna",
            ),
        }
    }
}

fn parse_flag(flag: &str) -> Option<(Key, &str)> {
    let (dotted_key, value) = flag.split_once('=')?;
    let parts = toml_edit::Key::parse(dotted_key).ok()?;
    let key = parts.iter().map(|part| part.get().into()).collect();
    Some((key, value))
}

/// `text` is the whole assignment, as a diagnostic quotes it.
fn add_assignment(layers: &mut Layers, layer_name: &str, text: String, key: Key, value: &str) {
    if key == ["include"] || key.len() > MAX_NESTING {
        let message =
            format!("only a file can include another, and a key has at most {MAX_NESTING} parts");
        layers.add_unreadable(Path::new(layer_name), message, "remove it");
        return;
    }
    let value = interpret_value(&key, value);
    layers.add(Layer::from_assignment(layer_name, text, key, value));
}

/// Reads `text` as a TOML value or as null, unless only a string fits at `key`. So `8080` is a
/// number in most places, but a string as the value of a skill's variable.
fn interpret_value(key: &[String], text: &str) -> Value {
    let as_string = Value::from(text);
    let parsed = match text {
        "null" => Some(Value::Null),
        _ => toml_syntax::parse_value(text),
    };
    let Some(parsed) = parsed else {
        return as_string;
    };
    let fits_key = |value: &Value| read_alone(key, value.clone()).is_ok();
    let only_string_fits = !parsed.is_object() && !fits_key(&parsed) && fits_key(&as_string);
    if only_string_fits { as_string } else { parsed }
}

/// A variable's name is in upper case and has no `-`, so each of its parts is matched with the
/// names that the layers declare.
fn key_of_variable(layers: &Layers, variable: &str) -> Key {
    let mut key = Key::new();
    for part in variable.split("__") {
        let is_in_env_table = matches!(&key[..], [_, _, .., table] if table == "env");
        let name = match declared_name(layers, &key, part) {
            Some(name) => name.clone(),
            None if is_in_env_table => part.into(),
            None => part.to_lowercase(),
        };
        key.push(name);
    }
    key
}

/// The name in the table at `table_key` that one part of a variable's name stands for.
fn declared_name<'a>(layers: &'a Layers, table_key: &[String], part: &str) -> Option<&'a String> {
    layers
        .all
        .iter()
        .filter_map(|layer| key::get(&layer.value, table_key)?.as_object())
        .flat_map(|table| table.keys())
        .find(|name| name.replace('-', "_").eq_ignore_ascii_case(part))
}
