//! Merges the layers, and makes each path absolute from the file that holds it.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use figment::{Figment, providers::Serialized};
use serde_json::Value;

use super::Layers;
use crate::config::key::{
    Key, {self},
};

/// Where a secret's reference can stand.
const REFERENCES: [&str; 9] = [
    "models.*.key",
    "models.*.oauth_token",
    "groups.*.token",
    "skills.*.env.*",
    "skills.*.headers.*",
    "skills.*.services.*.env.*",
    "skills.*.setup.env.*",
    "scopes.*.env.*",
    "scopes.*.headers.*",
];

/// Host paths, besides secrets' files. A skill's `cwd` comes before what a preset counts from it.
const PATHS: [&str; 16] = [
    "daemon.state_dir",
    "daemon.env_file",
    "daemon.lock_file",
    "sandbox.socket",
    "sandbox.system_paths.*",
    "defaults.mounts.*.host",
    "registration.mounts.*.host",
    "groups.*.mounts.*.host",
    "skills.*.from",
    "skills.*.cwd",
    "skills.*.command",
    "skills.*.services.*.cwd",
    "skills.*.services.*.command",
    "skills.*.setup.cwd",
    "skills.*.setup.command",
    "skills.*.inbound.file_roots.*",
];

impl Layers {
    /// Tables merge, and all else replaces.
    pub fn merge(&self) -> Value {
        let layers =
            batches(self.downwards().rev().map(|layer| &self.all[layer].value)).into_iter();
        let layers = layers.map(Serialized::defaults);
        // This fails only for a layer that is no table, and such a one was already reported.
        let mut merged: Value = layers
            .fold(Figment::new(), Figment::merge)
            .extract()
            .unwrap_or_default();
        // A reference is one value: `{ file = … }` replaces `{ env = … }`.
        for key in REFERENCES
            .map(|pattern| key::matching(&merged, pattern))
            .concat()
        {
            if let (Some(slot), Some((_, top))) = (key::get_mut(&mut merged, &key), self.top(&key))
            {
                *slot = top.clone();
            }
        }
        for key in paths(&merged) {
            let dir = self
                .top(&key)
                .and_then(|(layer, _)| self.all[layer].dir.clone());
            let cwd = || {
                key::get(&merged, &key[..2])?["cwd"]
                    .as_str()
                    .map(PathBuf::from)
            };
            let dir = dir.or_else(cwd).unwrap_or_else(|| "{state}".into());
            if let Some(Value::String(path)) = key::get_mut(&mut merged, &key) {
                *path = path_from(&dir, path).to_string_lossy().into();
            }
        }
        merged
    }

    /// `merged` with the paths under the main file's directory moved under `dir`.
    pub fn moved(&self, mut merged: Value, dir: &Path) -> Value {
        let Some(old) = &self.all[0].dir else {
            return merged;
        };
        for key in paths(&merged) {
            let Some((layer, Value::String(written))) = self.top(&key) else {
                continue;
            };
            let in_file = self.all[layer]
                .dir
                .as_ref()
                .filter(|_| Path::new(&self.all[layer].name).is_absolute());
            let inside = in_file.and_then(|holder| holder.strip_prefix(old).ok());
            if let (Some(inside), Some(slot)) = (inside, key::get_mut(&mut merged, &key)) {
                *slot = path_from(&dir.join(inside), written)
                    .to_string_lossy()
                    .into();
            }
        }
        merged
    }
}

/// Joins neighbouring layers that share no name. figment rebuilds every table for each layer, which
/// is slow with a file for each of a thousand groups.
fn batches<'a>(layers: impl Iterator<Item = &'a Value>) -> Vec<Cow<'a, Value>> {
    let mut batches: Vec<Cow<Value>> = vec![];
    for layer in layers {
        let sections = || layer.as_object().into_iter().flatten();
        let apart = |batch: &Value| {
            sections().all(|(section, new)| match (batch.get(section), new) {
                (None, Value::Object(new)) => !new.is_empty(),
                (Some(Value::Object(old)), Value::Object(new)) => {
                    new.keys().all(|name| !old.contains_key(name))
                }
                _ => false,
            })
        };
        match batches
            .last_mut()
            .filter(|batch| batch.is_object() && apart(batch))
        {
            None => batches.push(Cow::Borrowed(layer)),
            Some(batch) => {
                for key in key::matching(layer, "*.*") {
                    batch.to_mut()[&key[0]][&key[1]] = layer[&key[0]][&key[1]].clone();
                }
            }
        }
    }
    batches
}

/// The keys of `merged` that hold a host path.
fn paths(merged: &Value) -> Vec<Key> {
    let files = REFERENCES
        .iter()
        .flat_map(|pattern| key::matching(merged, &format!("{pattern}.file")));
    let is_path = |key: &Key| {
        let Some(Value::String(text)) = key::get(merged, key) else {
            return false;
        };
        let on_host =
            || key::get(merged, &key[..2]).is_none_or(|skill| skill["place"] != "sandbox");
        match key.last().map(String::as_str) {
            _ if key[0] == "skills" && text.starts_with("{state}") => false,
            Some("from") => !text.starts_with(crate::config::manifest::BUILTIN),
            Some("command") => text.contains('/') && on_host(),
            _ => true,
        }
    };
    PATHS
        .iter()
        .flat_map(|pattern| key::matching(merged, pattern))
        .chain(files)
        .filter(is_path)
        .collect()
}

/// `path` as it is meant in a file in `dir`. No symlink is followed.
pub fn path_from(dir: &Path, path: &str) -> PathBuf {
    let at_home = Path::new(path)
        .strip_prefix("~")
        .ok()
        .and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    at_home
        .unwrap_or_else(|| dir.join(path))
        .components()
        .collect()
}
