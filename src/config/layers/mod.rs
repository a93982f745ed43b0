//! Reads and merges the layers of a config. From lowest to highest they are: the skills' manifests,
//! the main file, its includes, `NONNACLAW__…` variables and `--set` flags.

mod assignments;
mod diagnose;
mod host_paths;
mod includes;
mod json_syntax;
mod layer;
mod manifests;
mod merge;
mod packages;
mod parse;
mod skill_json;
mod stack;
mod syntax;
mod toml_syntax;

use std::path::Path;

use serde_json::Value;

use self::layer::Layer;
pub use self::{
    diagnose::{diagnostics, locate_problems},
    host_paths::move_paths,
    merge::merge,
    parse::read_text,
    stack::Layers,
};
use super::{
    key::{self, Key},
    paths::{absolute, working_dir},
    source::Source,
};

/// Reads every layer. Whatever goes wrong is recorded in [`Layers::errors`].
pub fn read(source: &Source) -> Layers {
    let mut layers = Layers::default();
    includes::add_main_file(&mut layers, &absolute(&source.file));
    assignments::add_variables(&mut layers);
    assignments::add_set_flags(&mut layers, &source.set);
    manifests::add_manifests(&mut layers);
    layers
}

/// A config that was merged before, as a single layer. Its manifests are not read again.
pub fn from_merged(merged: Value, file: &Path) -> Layers {
    let dir = file.parent().map(Into::into);
    let mut layers = Layers::default();
    layers.add(Layer::from_value(
        "the merged config",
        dir,
        Key::new(),
        merged,
    ));
    layers
}

/// A config of one skill, which has only the manifest that `from` names.
pub fn from_manifest(skill: &str, from: &str) -> Layers {
    let key = key::of(&["skills", skill, "from"]);
    let mut layers = Layers::default();
    layers.add(Layer::from_value(
        from,
        Some(working_dir()),
        key,
        from.into(),
    ));
    manifests::add_manifests(&mut layers);
    layers
}
