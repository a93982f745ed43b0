//! Merges the layers into one value.

use std::borrow::Cow;

use figment::{Figment, providers::Serialized};
use serde_json::Value;

use super::{
    host_paths::{REFERENCE_KEYS, make_paths_absolute},
    packages::remove_needless_packages,
    stack::Layers,
};
use crate::config::{key, network_entry::NAMED_HOSTS};

const CONTAINER_KEYS: [&str; 4] = ["paths", "network", "image", "memory"];

/// Tables are merged key by key. Any other value replaces the one in a lower layer.
pub fn merge(layers: &Layers) -> Value {
    let lowest_first = layers.highest_first().rev();
    let values = lowest_first.map(|index| &layers.all[index].value);
    let mut figment = Figment::new();
    for batch in join_disjoint_layers(values) {
        figment = figment.merge(Serialized::defaults(batch));
    }
    // This fails only for a layer that is not a table, and such a layer was already reported.
    let mut merged: Value = figment.extract().unwrap_or_default();
    keep_highest_references(layers, &mut merged);
    adapt_container_keys(layers, &mut merged);
    make_paths_absolute(layers, &mut merged);
    remove_needless_packages(layers, &mut merged);
    merged
}

/// What a manifest says of a container is left out if the skill has none, and its `network` gains
/// the hosts that the config names. The merged value then means the same without its layers.
fn adapt_container_keys(layers: &Layers, merged: &mut Value) {
    for skill_key in key::matching(merged, "skills.*") {
        let Some(Value::Object(skill)) = key::get_mut(merged, &skill_key) else {
            continue;
        };
        let is_from_manifest =
            |name: &str| layers.is_from_manifest(&key::join(&skill_key, &[name]));
        let is_elsewhere = matches!(
            skill.get("place").and_then(Value::as_str),
            Some("host" | "sandbox")
        );
        if is_elsewhere || skill.get("url").is_some_and(Value::is_string) {
            skill.retain(|name, _| !(CONTAINER_KEYS.contains(&&**name) && is_from_manifest(name)));
        } else if is_from_manifest("network")
            && let Some(network) = skill.get_mut("network")
        {
            match network {
                Value::Array(entries) => entries.push(NAMED_HOSTS.into()),
                Value::String(level) if level == "public" => *network = ["*", NAMED_HOSTS].into(),
                Value::String(level) if level == "none" => *network = [NAMED_HOSTS].into(),
                _ => {}
            }
        }
    }
}

/// A reference is a table, but it counts as one value: `{ file = … }` replaces `{ env = … }`.
fn keep_highest_references(layers: &Layers, merged: &mut Value) {
    for pattern in REFERENCE_KEYS {
        for key in key::matching(merged, pattern) {
            if let Some((_, highest)) = layers.highest_with(&key)
                && let Some(reference) = key::get_mut(merged, &key)
            {
                *reference = highest.clone();
            }
        }
    }
}

/// Joins neighbouring layers that share no name into batches. figment rebuilds every table for each
/// layer, which is slow with a file for each of a thousand groups.
fn join_disjoint_layers<'a>(layers: impl Iterator<Item = &'a Value>) -> Vec<Cow<'a, Value>> {
    let mut batches: Vec<Cow<Value>> = Vec::new();
    for layer in layers {
        match batches.last_mut() {
            Some(batch) if only_adds_names(layer, batch) => {
                for key in key::matching(layer, "*.*") {
                    let section = &key[0];
                    let name = &key[1];
                    batch.to_mut()[section][name] = layer[section][name].clone();
                }
            }
            _ => batches.push(Cow::Borrowed(layer)),
        }
    }
    batches
}

/// Whether all that `layer` does is to add new names to sections such as `[groups]`.
fn only_adds_names(layer: &Value, batch: &Value) -> bool {
    if !batch.is_object() {
        return false;
    }
    let mut sections = layer.as_object().into_iter().flatten();
    sections.all(|(section, added)| match (batch.get(section), added) {
        (None, Value::Object(added)) => !added.is_empty(),
        (Some(Value::Object(existing)), Value::Object(added)) => {
            added.keys().all(|name| !existing.contains_key(name))
        }
        _ => false,
    })
}
