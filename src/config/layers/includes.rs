//! Reads the main file, and the files that it includes.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::{
    layer::Layer,
    stack::{Layers, Location},
};
use crate::{
    config::{
        key::{self, Key},
        paths::resolve_from,
    },
    domain::names::is_glob,
};

const MAX_FILES: usize = 2000;
const MAX_INCLUDE_DEPTH: usize = 16;

pub fn add_main_file(layers: &mut Layers, file: &Path) {
    if let Err(message) = add_file(layers, file, &mut Vec::new()) {
        let fix = "name a config with -c, or write one with `nonnaclaw init`";
        layers.add_unreadable(file, message, fix);
    } else if layers.errors.is_empty() && layers.all.iter().all(has_no_keys) {
        // The file may be half-written, and applying it would stop everything.
        let fix = "see config.example.toml";
        layers.add_error(0, Location::START, "the config has no keys", fix);
    }
}

fn has_no_keys(layer: &Layer) -> bool {
    layer.value.as_object().is_some_and(Map::is_empty)
}

/// Adds a file and then its includes. `includers` holds the real paths of the files through which
/// this one was reached.
fn add_file(layers: &mut Layers, file: &Path, includers: &mut Vec<PathBuf>) -> Result<(), String> {
    let real_path = file.canonicalize().unwrap_or_else(|_| file.into());
    check_can_include(layers, &real_path, includers)?;
    let text = layers.read_file(file)?;
    let layer = layers.parse_and_add(file, text, Key::new());

    let Ok(patterns) = take_includes(&mut layers.all[layer].value) else {
        let location = Location::Key(key::of(&["include"]));
        let fix = "write include = [\"conf.d/*.toml\"]";
        layers.add_error(layer, location, "expected a list of paths", fix);
        return Ok(());
    };
    let dir = file.parent().unwrap_or(file);
    includers.push(real_path);
    for (index, pattern) in patterns.iter().enumerate() {
        if let Err(message) = add_matching_files(layers, dir, pattern, includers) {
            let location = Location::Key(key::of(&["include", &index.to_string()]));
            let fix = "correct that file, or stop including it";
            layers.add_error(layer, location, message, fix);
        }
    }
    includers.pop();
    Ok(())
}

fn check_can_include(
    layers: &Layers,
    real_path: &PathBuf,
    includers: &[PathBuf],
) -> Result<(), String> {
    if includers.contains(real_path) {
        let cycle = includers.iter().chain([real_path]);
        let names: Vec<_> = cycle.map(|file| file.display().to_string()).collect();
        return Err(format!("the includes form a cycle: {}", names.join(" -> ")));
    }
    if includers.len() > MAX_INCLUDE_DEPTH {
        return Err(format!(
            "includes are nested deeper than the limit of {MAX_INCLUDE_DEPTH}"
        ));
    }
    if layers.files.len() >= MAX_FILES {
        return Err(format!(
            "the config has more files than the limit of {MAX_FILES}"
        ));
    }
    Ok(())
}

/// Removes the key `include` from a layer, and returns the paths and globs that it lists.
fn take_includes(layer: &mut Value) -> serde_json::Result<Vec<String>> {
    let table = layer.as_object_mut();
    match table.and_then(|table| table.shift_remove("include")) {
        Some(list) => serde_json::from_value(list),
        None => Ok(Vec::new()),
    }
}

/// Adds the file that `pattern` names, or in sorted order the files that it matches as a glob.
fn add_matching_files(
    layers: &mut Layers,
    dir: &Path,
    pattern: &str,
    includers: &mut Vec<PathBuf>,
) -> Result<(), String> {
    if !is_glob(pattern) {
        return add_file(layers, &resolve_from(dir, pattern), includers);
    }
    for file in expand_glob(layers, dir, pattern)? {
        add_file(layers, &file, includers)?;
    }
    Ok(())
}

fn expand_glob(layers: &mut Layers, dir: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
    let escaped_dir = glob::Pattern::escape(&dir.to_string_lossy());
    let glob = resolve_from(Path::new(&escaped_dir), pattern);
    // Editors keep their lock and swap files under names that start with a dot.
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let matches = glob::glob_with(&glob.to_string_lossy(), options)
        .map_err(|error| format!("not a glob: {error}"))?;
    layers.globs.push(glob);
    matches
        .take(MAX_FILES)
        .map(|file| file.map_err(|error| error.to_string()))
        .collect()
}
