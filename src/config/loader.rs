//! Loads a config: runs each step in order, and keeps what they found.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    desired::{Desired, Skill},
    diagnostics::{Diagnostics, Position, Severity},
    group_files::GroupFiles,
    inline_secrets, key,
    layers::{self, Layers},
    paths::default_state_dir,
    problem::Problems,
    resolve::resolve,
    shape,
    source::Source,
};
use crate::domain::{clock::Clock, names::Name};

/// Shown in place of a file and line, for a value that no layer sets.
pub const DEFAULT_ORIGIN: &str = "default";

pub struct Loaded {
    /// Absent if there is any error.
    pub desired: Option<Desired>,
    /// All layers merged, with absolute paths and no secret. Null if a layer could not be read.
    pub merged: Value,
    /// Every file that was read or looked for, also when loading failed.
    pub files: Vec<PathBuf>,
    /// The globs among the includes and the playbooks, made absolute.
    pub globs: Vec<PathBuf>,
    pub diagnostics: Diagnostics,
    /// Every enabled skill, even one that nothing uses.
    pub skills: BTreeMap<Name, Skill>,
    pub group_files: GroupFiles,
    layers: Layers,
}

pub fn load(source: &Source) -> Loaded {
    load_layers(layers::read(source), source, None)
}

/// Loads an earlier [`Loaded::merged`], as if it were written in `source.file`.
pub fn load_merged(merged: Value, source: &Source) -> Loaded {
    load_merged_with(merged, None, source)
}

/// As [`load_merged`]. If `group_files` are given, they stand for those that the config names.
pub fn load_merged_with(merged: Value, group_files: Option<GroupFiles>, source: &Source) -> Loaded {
    let layers = layers::from_merged(merged, &source.file);
    load_layers(layers, source, group_files)
}

/// The state directory. This works for a broken config too, as far as it can be read.
pub fn state_dir(source: &Source) -> PathBuf {
    let merged = layers::merge(&layers::read(source));
    match merged["daemon"]["state_dir"].as_str() {
        Some(dir) => dir.into(),
        None => default_state_dir(),
    }
}

/// `assistant.timezone`, if it is set. This works for a broken config too, as far as it can be
/// read.
pub fn timezone(source: &Source) -> Option<String> {
    let merged = layers::merge(&layers::read(source));
    merged["assistant"]["timezone"].as_str().map(Into::into)
}

impl Loaded {
    pub fn into_desired(self) -> anyhow::Result<Desired> {
        self.desired.ok_or_else(|| self.diagnostics.to_error())
    }

    /// Where the value at `key` is written, if any layer has it.
    pub fn origin(&self, key: &[impl AsRef<str>]) -> Option<Position> {
        self.layers.origin(&key::of(key))
    }

    /// The same in words.
    pub fn describe_origin(&self, key: &[String]) -> String {
        match self.origin(key) {
            Some(place) => place.to_string(),
            None => DEFAULT_ORIGIN.into(),
        }
    }

    /// Adds an error or a warning about the value at `key` that was found after loading.
    pub fn report(
        &mut self,
        key: &[String],
        message: String,
        fix: Option<String>,
        severity: Severity,
    ) {
        let mut problems = Problems::default();
        problems.add(severity, key, message).fix = fix;
        self.diagnostics
            .0
            .extend(layers::locate_problems(&self.layers, problems));
    }

    /// What [`Self::merged`] would be if the main file were at `file`.
    pub fn moved_to(&self, file: &Path) -> Value {
        let dir = file.parent().unwrap_or(file);
        layers::move_paths(&self.layers, self.merged.clone(), dir)
    }
}

fn load_layers(mut layers: Layers, source: &Source, known_files: Option<GroupFiles>) -> Loaded {
    let mut problems = Problems::default();
    let mut merged = layers::merge(&layers);
    inline_secrets::refuse(&mut layers, &mut merged, &mut problems);

    let mut files = layers.files.clone();
    let mut desired = None;
    let mut skills = BTreeMap::new();
    let mut group_files = GroupFiles::default();
    if layers.errors.is_empty() {
        let config = shape::read_config(&merged, &mut problems);
        let resolved = resolve(
            &config,
            source,
            &layers.globs,
            Clock::System.now(),
            known_files,
            &mut files,
            &mut problems,
        );
        desired = Some(resolved.desired);
        skills = resolved.skills;
        group_files = resolved.group_files;
    } else {
        // A layer is missing or did not parse. Resolving would report all that it declares as
        // missing too. The merged value is dropped, because the secrets in such a layer cannot be
        // told from its other values.
        merged = Value::Null;
    }

    let diagnostics = layers::diagnostics(&layers, problems);
    if diagnostics.has_errors() {
        desired = None;
    }
    Loaded {
        desired,
        merged,
        files,
        globs: [&layers.globs[..], &group_files.playbook_globs].concat(),
        diagnostics,
        skills,
        group_files,
        layers,
    }
}
