//! The layers that set one key each: `NONNACLAW__…` variables and `--set`.

use std::path::Path;

use figment::providers::Env;
use serde::Deserialize;
use serde_json::Value;

use super::{At, Layer, Layers, Syntax, parse};
use crate::config::{
    absolute,
    key::{
        Key, {self},
    },
    types::Config,
};

const PREFIX: &str = "NONNACLAW__";

impl Layers {
    pub(super) fn assignments(&mut self, set: &[String]) {
        let variables = Env::prefixed(PREFIX).lowercase(false);
        let mut variables: Vec<_> = variables
            .iter()
            .map(|(name, value)| (name.into_string(), value))
            .collect();
        variables.sort();
        for (name, value) in variables {
            self.assign(
                "environment",
                format!("{PREFIX}{name}={value}"),
                self.key_of_variable(&name),
                &value,
            );
        }
        for text in set {
            let parsed = text
                .split_once('=')
                .and_then(|(key, value)| Some((toml_edit::Key::parse(key).ok()?, value)));
            match parsed {
                Some((key, value)) => {
                    self.assign(
                        "--set",
                        text.clone(),
                        key.iter().map(|part| part.get().into()).collect(),
                        value,
                    );
                }
                // Not quoted: with no key to go by, it may be a secret.
                None => self.refuse(
                    "--set",
                    "expected KEY=VALUE",
                    "write it as --set assistant.name=Nonna",
                ),
            }
        }
    }

    fn refuse(&mut self, name: &str, message: &str, fix: &str) {
        self.fault(self.all.len(), At::Span(0..0), message.into(), fix);
        self.all
            .push(Layer::parse(Path::new(name), String::new(), vec![]).0);
    }

    fn assign(&mut self, name: &str, text: String, key: Key, value: &str) {
        if key == ["include"] || key.len() > parse::MAX_NESTING {
            return self.refuse(
                name,
                "only a file can include another, and a key has at most 32 parts",
                "remove it",
            );
        }
        // `8080` is a number, unless this key takes only text.
        let fits = |value: &Value| Config::deserialize(key::nest(&key, value.clone())).is_ok();
        let typed = if value == "null" {
            Some(Value::Null)
        } else {
            parse::toml_value(value)
        };
        let plain = Value::from(value);
        let value = typed
            .filter(|typed| typed.is_object() || fits(typed) || !fits(&plain))
            .unwrap_or(plain);
        self.all.push(Layer::new(
            name.into(),
            Some(absolute(Path::new("."))),
            text,
            Syntax::Assignment,
            key,
            value,
        ));
    }

    /// A variable's name has no `-` and is in upper case, so each part is matched with what the
    /// files declare.
    fn key_of_variable(&self, name: &str) -> Key {
        name.split("__").fold(Key::new(), |key, part| {
            let tables = self
                .all
                .iter()
                .filter_map(|layer| key::get(&layer.value, &key)?.as_object());
            let declared = tables
                .flat_map(|table| table.keys())
                .find(|name| name.replace('-', "_").eq_ignore_ascii_case(part));
            let keeps_case = key.len() > 2 && key.last().is_some_and(|table| table == "env");
            let part = declared.cloned().unwrap_or_else(|| {
                if keeps_case {
                    part.into()
                } else {
                    part.to_lowercase()
                }
            });
            key::join(&key, &[&part])
        })
    }
}
