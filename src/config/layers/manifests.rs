//! Reads the manifest that each skill names in `from`.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::Value;

use super::{
    skill_json,
    stack::{Layers, Location},
};
use crate::config::{
    key::{self, Key},
    paths::resolve_from,
    presets::{PRESET_PREFIX, preset_file, presets},
    suggest::did_you_mean,
};

const TOML_MANIFEST: &str = "skill.toml";
const JSON_MANIFEST: &str = "skill.json";

struct ManifestError {
    message: String,
    fix: String,
}

/// Adds a layer for each enabled skill that has a `from`. All other layers must be there already.
pub fn add_manifests(layers: &mut Layers) {
    layers.start_manifests();
    let from_keys: IndexSet<_> = layers
        .all
        .iter()
        .flat_map(|layer| key::matching(&layer.value, "skills.*.from"))
        .collect();
    for from_key in from_keys {
        let skill_key = from_key[..2].to_vec();
        if is_disabled(layers, &skill_key) {
            continue;
        }
        let Some((layer, Value::String(from))) = layers.highest_with(&from_key) else {
            continue;
        };
        let from = from.clone();
        let outcome = match from.strip_prefix(PRESET_PREFIX) {
            Some(preset) => add_preset(layers, preset, skill_key),
            None => {
                let base = layers.all[layer].dir.clone().unwrap_or_default();
                add_directory(layers, &resolve_from(&base, &from), skill_key)
            }
        };
        if let Err(error) = outcome {
            layers.add_error(layer, Location::Key(from_key), error.message, error.fix);
        }
    }
}

fn is_disabled(layers: &Layers, skill_key: &[String]) -> bool {
    let enable = layers.highest_with(&key::join(skill_key, &["enable"]));
    matches!(enable, Some((_, Value::Bool(false))))
}

fn add_preset(layers: &mut Layers, preset: &str, skill_key: Key) -> Result<(), ManifestError> {
    let Some(text) = preset_file(preset, TOML_MANIFEST) else {
        let suggestion = did_you_mean(preset, presets());
        return Err(ManifestError {
            message: format!("there is no preset `{preset}`"),
            fix: suggestion.unwrap_or_else(|| format!("use one of {}", presets().join(", "))),
        });
    };
    let name = format!("{PRESET_PREFIX}{preset}");
    layers.parse_and_add(Path::new(&name), text.into(), skill_key);
    Ok(())
}

fn add_directory(layers: &mut Layers, dir: &Path, skill_key: Key) -> Result<(), ManifestError> {
    let file = choose_manifest(dir, &mut layers.files);
    let text = layers.read_file(&file).map_err(|message| ManifestError {
        message,
        fix: "name a directory that holds skill.toml or skill.json, or \"builtin:NAME\"".into(),
    })?;
    let earlier_errors = layers.errors.len();
    let layer = layers.parse_and_add(&file, text, skill_key.clone());
    let syntax_is_valid = layers.errors.len() == earlier_errors;

    let Some(skill) = key::get_mut(&mut layers.all[layer].value, &skill_key) else {
        return Ok(());
    };
    if syntax_is_valid && file.ends_with(JSON_MANIFEST) {
        *skill = skill_json::translate(skill.take()).map_err(|error| ManifestError {
            message: format!("{} is not a manifest: {error}", file.display()),
            fix: "correct it".into(),
        })?;
    }
    // By default, a skill runs in its manifest's directory.
    if let Some(skill) = skill.as_object_mut() {
        skill.entry("cwd").or_insert(".".into());
    }
    // With this key, a manifest could take the HOME, and so the log-in, of an earlier skill.
    if skill.get("renamed_from").is_some() {
        return Err(ManifestError {
            message: format!("{} sets `renamed_from`", file.display()),
            fix: "write that key in the config, and not in a manifest".into(),
        });
    }
    Ok(())
}

/// Chooses skill.toml, unless only skill.json exists. The other one is added to `looked_for`.
fn choose_manifest(dir: &Path, looked_for: &mut Vec<PathBuf>) -> PathBuf {
    let toml_file = dir.join(TOML_MANIFEST);
    let json_file = dir.join(JSON_MANIFEST);
    if !toml_file.exists() && json_file.exists() {
        looked_for.push(toml_file);
        json_file
    } else {
        looked_for.push(json_file);
        toml_file
    }
}
