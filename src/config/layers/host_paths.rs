//! Makes each host path in the merged config absolute, starting from the file that holds it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::stack::Layers;
use crate::config::{
    key::{self, Key},
    paths::{STATE_PLACEHOLDER, resolve_from},
    presets::PRESET_PREFIX,
};

/// The keys that can hold a reference to a secret.
pub const REFERENCE_KEYS: [&str; 14] = [
    "models.*.key",
    "models.*.oauth_token",
    "transcription.key",
    "groups.*.token",
    "hooks.*.token",
    "hooks.*.hmac.secret",
    "skills.*.env.*",
    "skills.*.headers.*",
    "skills.*.oauth.client_secret",
    "skills.*.services.*.env.*",
    "skills.*.setup.env.*",
    "scopes.*.env.*",
    "scopes.*.headers.*",
    "scopes.*.oauth.client_secret",
];

/// The keys that hold a host path, besides the files of secrets. A skill's `cwd` must come before
/// its other paths, because in a preset they start from it.
const PATH_KEYS: [&str; 23] = [
    "daemon.state_dir",
    "daemon.env_file",
    "daemon.lock_file",
    "sandbox.socket",
    "sandbox.system_paths.*",
    "defaults.mounts.*.host",
    "registration.mounts.*.host",
    "groups.*.mounts.*.host",
    "defaults.playbooks.*",
    "registration.playbooks.*",
    "groups.*.playbooks.*",
    "defaults.instructions.file",
    "registration.instructions.file",
    "groups.*.instructions.file",
    "skills.*.from",
    "skills.*.cwd",
    "skills.*.command",
    "skills.*.services.*.cwd",
    "skills.*.services.*.command",
    "skills.*.setup.cwd",
    "skills.*.setup.command",
    "skills.*.paths.*.host",
    "skills.*.inbound.file_roots.*",
];

pub fn make_paths_absolute(layers: &Layers, merged: &mut Value) {
    for key in find_host_paths(merged) {
        let dir = base_dir(layers, merged, &key);
        if let Some(Value::String(path)) = key::get_mut(merged, &key) {
            *path = resolve_from(&dir, path).to_string_lossy().into();
        }
    }
}

/// What `merged` would be if the main file's directory, with all files in it, were at `new_dir`.
pub fn move_paths(layers: &Layers, mut merged: Value, new_dir: &Path) -> Value {
    let Some(old_dir) = &layers.all[0].dir else {
        return merged;
    };
    for key in find_host_paths(&merged) {
        let Some((index, Value::String(written_path))) = layers.highest_with(&key) else {
            continue;
        };
        let layer = &layers.all[index];
        let is_file = Path::new(&layer.name).is_absolute();
        let base = match &layer.dir {
            Some(layer_dir) if is_file => layer_dir
                .strip_prefix(old_dir)
                .ok()
                .map(|subdir| new_dir.join(subdir)),
            Some(_) => None,
            // A preset's paths follow its skill's `cwd`, which has moved already.
            None => Some(base_dir(layers, &merged, &key)),
        };
        if let Some(base) = base
            && let Some(path) = key::get_mut(&mut merged, &key)
        {
            *path = resolve_from(&base, written_path).to_string_lossy().into();
        }
    }
    merged
}

/// The directory that a relative path at `key` starts from.
fn base_dir(layers: &Layers, merged: &Value, key: &[String]) -> PathBuf {
    if let Some((index, _)) = layers.highest_with(key)
        && let Some(dir) = &layers.all[index].dir
    {
        return dir.clone();
    }
    // A preset has no directory, so its paths start from where the skill runs.
    let skill = skill_of(merged, key);
    let cwd = skill["cwd"].as_str().filter(|_| !runs_in_image(skill));
    cwd.unwrap_or(STATE_PLACEHOLDER).into()
}

/// The keys of `merged` that hold a host path.
fn find_host_paths(merged: &Value) -> Vec<Key> {
    let mut keys = Vec::new();
    for pattern in PATH_KEYS {
        keys.extend(key::matching(merged, pattern));
    }
    for pattern in REFERENCE_KEYS {
        keys.extend(key::matching(merged, &format!("{pattern}.file")));
    }
    keys.retain(|key| is_host_path(merged, key));
    keys
}

/// Some keys take either a path or something else.
fn is_host_path(merged: &Value, key: &[String]) -> bool {
    let Some(Value::String(text)) = key::get(merged, key) else {
        return false;
    };
    if key[0] == "skills" && text.starts_with(STATE_PLACEHOLDER) {
        return false;
    }
    match key.last().map(String::as_str) {
        Some("from") => !text.starts_with(PRESET_PREFIX),
        Some("command" | "cwd") if runs_in_image(skill_of(merged, key)) => false,
        // A command without a slash is looked up on PATH.
        Some("command") => text.contains('/') && skill_of(merged, key)["place"] != "sandbox",
        _ => true,
    }
}

fn runs_in_image(skill: &Value) -> bool {
    skill["image"].is_string() && skill["place"] != "host" && skill["url"].is_null()
}

/// The table `skills.NAME` that `key` is in.
fn skill_of<'a>(merged: &'a Value, key: &[String]) -> &'a Value {
    key::get(merged, &key[..2]).unwrap_or(&Value::Null)
}
