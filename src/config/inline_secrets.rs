//! Finds secrets that are written in the config itself, so that they are refused and never shown.

use serde_json::Value;

use super::{
    key::{self, Key},
    layers::Layers,
    paths::STATE_PLACEHOLDER,
    problem::Problems,
    secret_patterns::{
        PLACEHOLDER, REFERENCE_FORMS, has_credential_assignment, has_obvious_credential,
        is_credential_name,
    },
    suggest::closest,
};

/// Reports each secret in any layer, even one that a higher layer replaces, and hides it.
pub fn refuse(layers: &mut Layers, merged: &mut Value, problems: &mut Problems) {
    let mut found_any = false;
    for (index, layer) in layers.all.iter_mut().enumerate() {
        for key in find_secrets(&layer.value, merged) {
            problems
                .error(&key, "a secret is written in the config")
                .fix(fix_for(&key))
                .point_into_layer(index);
            layer.secret_keys.push(key);
            found_any = true;
        }
    }
    if !found_any {
        return;
    }
    for key in find_secrets(merged, merged) {
        if let Some(secret) = key::get_mut(merged, &key) {
            *secret = PLACEHOLDER.into();
        }
        problems.record_hidden_secret(key);
    }
}

/// Whether the loader would refuse this as the value of a skill's variable.
pub fn looks_secret(name: &str, value: &str) -> bool {
    let scalar = Scalar {
        key: &key::of(&["skills", "any", "env", name]),
        text: value,
        previous_item: None,
    };
    scalar.is_secret(&Value::Null)
}

fn fix_for(key: &[String]) -> String {
    match key {
        [_, _, name] if name == "url" => "put it in `headers`, as a reference".into(),
        [.., list, _] if list == "args" => "pass it in `env`, as a reference".into(),
        _ => format!("write a reference: {REFERENCE_FORMS}"),
    }
}

fn find_secrets(layer: &Value, merged: &Value) -> Vec<Key> {
    let mut found = Vec::new();
    visit_scalars(layer, None, &mut Key::new(), &mut |scalar| {
        if scalar.is_secret(merged) {
            found.push(scalar.key.to_vec());
        }
    });
    found
}

fn visit_scalars(
    value: &Value,
    previous_item: Option<&Value>,
    key: &mut Key,
    visit: &mut impl FnMut(Scalar),
) {
    match value {
        Value::Object(table) => {
            for (name, item) in table {
                key.push(name.clone());
                visit_scalars(item, None, key, visit);
                key.pop();
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                key.push(index.to_string());
                visit_scalars(item, items[..index].last(), key, visit);
                key.pop();
            }
        }
        Value::String(text) => visit(Scalar {
            key,
            text,
            previous_item,
        }),
        // Only its key can show that a number is a secret, so its digits do not matter.
        Value::Number(_) => visit(Scalar {
            key,
            text: "0",
            previous_item,
        }),
        Value::Bool(_) | Value::Null => {}
    }
}

/// A string or a number in the config.
struct Scalar<'a> {
    key: &'a [String],
    text: &'a str,
    /// The item before this one, if it is in a list.
    previous_item: Option<&'a Value>,
}

impl Scalar<'_> {
    fn is_secret(&self, merged: &Value) -> bool {
        if self.text.is_empty() || self.is_pin_or_var() {
            return false;
        }
        has_obvious_credential(self.text) || self.is_secret_at_its_key(merged)
    }

    /// A pin or a var cannot be a reference, and often has a name such as `page_token`.
    fn is_pin_or_var(&self) -> bool {
        self.key
            .iter()
            .skip(2)
            .any(|table| table == "pin" || table == "vars")
    }

    /// The rules are loose on purpose. A secret is still a secret under a misspelt key, or inside a
    /// table that is not a valid reference. The first rule that matches decides.
    fn is_secret_at_its_key(&self, merged: &Value) -> bool {
        let key: Vec<_> = self.key.iter().map(String::as_str).collect();
        let is_secret_name =
            |name| self.is_declared_secret(name, merged) || self.is_credential_called(name);
        match key[..] {
            // The credentials of models and groups.
            ["models" | "groups", _, _, kind] if is_reference_kind(kind) => false,
            ["models", _, name, ..] if closest(name, ["key", "oauth_token"]).is_some() => true,
            ["groups", _, name, ..] if closest(name, ["token"]).is_some() => true,
            ["transcription", "key", kind] => !is_reference_kind(kind),
            ["transcription", name] if closest(name, ["key"]).is_some() => true,

            // The credentials of hooks.
            ["hooks", _, "token", kind] | ["hooks", _, "hmac", "secret", kind] => {
                !is_reference_kind(kind)
            }
            ["hooks", _, "hmac", name] => closest(name, ["header"]).is_none(),
            ["hooks", _, name] if closest(name, ["token", "hmac", "secret"]).is_some() => true,

            // The secret of an OAuth client.
            [_, _, "oauth", "client_secret", kind] => !is_reference_kind(kind),
            [_, _, "oauth", "client_secret"] => true,

            // Variables and headers.
            [_, _, .., "env" | "headers", _, kind] if is_reference_kind(kind) => false,
            [_, _, .., "env" | "headers", name] => {
                is_secret_name(name) || has_credential_assignment(self.text)
            }
            [_, _, .., "env" | "headers", name, _] => is_secret_name(name),

            // Command lines and URLs, and lists or tables that were written as one string.
            ["skills", _, .., "args", _] => {
                has_credential_assignment(self.text) || self.follows_credential_flag()
            }
            [_, _, "args" | "env" | "headers"] | [.., "url" | "command"] => {
                has_credential_assignment(self.text)
            }

            // Any other key.
            [_, _, .., name] => name == "key" || is_secret_name(name),
            [.., name] => name == "key" || self.is_credential_called(name),
            [] => false,
        }
    }

    /// Whether this is a credential when it is the value of `name`. A path or a switch is not.
    fn is_credential_called(&self, name: &str) -> bool {
        let is_path = self.text.starts_with(['/', '~']) || self.text.starts_with(STATE_PLACEHOLDER);
        let is_switch = matches!(self.text, "true" | "false");
        !is_path && !is_switch && is_credential_name(name)
    }

    /// Whether this is the value of a flag such as `--token`.
    fn follows_credential_flag(&self) -> bool {
        let Some(previous) = self.previous_item.and_then(Value::as_str) else {
            return false;
        };
        let is_flag_or_variable = self.text.starts_with(['-', '$']);
        previous.starts_with('-') && !is_flag_or_variable && self.is_credential_called(previous)
    }

    /// Whether the skill that this value belongs to lists `name` in its `secrets`.
    fn is_declared_secret(&self, name: &str, merged: &Value) -> bool {
        let skill = match self.key {
            [section, scope, ..] if section == "scopes" => merged["scopes"][scope]["skill"]
                .as_str()
                .unwrap_or_default(),
            [_, skill, ..] => skill,
            _ => return false,
        };
        let secrets = merged["skills"][skill]["secrets"].as_array();
        secrets.is_some_and(|secrets| secrets.iter().any(|secret| secret == name))
    }
}

/// Whether this is the key inside a reference, such as `env` in `{ env = "NAME" }`.
fn is_reference_kind(name: &str) -> bool {
    matches!(name, "env" | "file" | "credential")
}
