//! From files to [`Desired`]: layers are merged, held against the schema, then resolved for meaning.

pub mod access;
mod compose;
pub mod desired;
pub mod diagnostics;
pub mod diff;
mod inline;
pub mod key;
mod layers;
pub mod live;
pub mod lock;
pub mod manifest;
mod problem;
mod redaction;
pub mod registered;
mod resolve;
pub mod schema;
pub mod secret;
mod shape;
mod store;
#[cfg(test)]
pub mod testing;
pub mod types;

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use serde_json::Value;

use self::{
    desired::{Desired, Skill},
    diagnostics::Place,
    layers::Layers,
    problem::Problems,
};
pub use self::{diagnostics::Diagnostics, inline::looks_secret, problem::did_you_mean};
use crate::domain::names::Name;

/// Where a config comes from.
#[derive(Debug, Clone)]
pub struct Source {
    pub file: PathBuf,
    /// Each `--set key=value`.
    pub set: Vec<String>,
    /// False reads no secret: each then holds an error.
    pub secrets: bool,
}

pub struct Loaded {
    /// Absent on any error.
    pub desired: Option<Desired>,
    /// All layers, with absolute paths and no secret. Null if one could not be read.
    pub merged: Value,
    /// Every file that was read or looked for, also when loading failed.
    pub files: Vec<PathBuf>,
    /// The globs among the includes, made absolute.
    pub globs: Vec<PathBuf>,
    pub diagnostics: Diagnostics,
    /// Every enabled skill, even one that nothing uses.
    pub skills: BTreeMap<Name, Skill>,
    layers: Layers,
}

/// The config file to use: absolute, with its symlinks still in it, so that one can be swapped.
pub fn locate(given: Option<&Path>) -> PathBuf {
    let here = PathBuf::from("config.toml");
    let usual = || {
        let dirs = [xdg("XDG_CONFIG_HOME", ".config"), Some("/etc".into())];
        let others = dirs
            .into_iter()
            .flatten()
            .map(|dir| dir.join("nonnaclaw/config.toml"));
        [here.clone()]
            .into_iter()
            .chain(others)
            .find(|file| file.exists())
    };
    let file = absolute(&given.map(Into::into).or_else(usual).unwrap_or(here));
    // One config has one name, wherever it is named from: only what ends in `..` is resolved.
    let climbed = file.ancestors().find(|part| part.ends_with(".."));
    climbed
        .and_then(|part| {
            Some(
                part.canonicalize()
                    .ok()?
                    .join(file.strip_prefix(part).ok()?),
            )
        })
        .unwrap_or(file)
}

pub fn load(source: &Source) -> Loaded {
    finish(Layers::read(source), source)
}

/// Loads what was once [`Loaded::merged`], as if it stood in `source.file`.
pub fn load_merged(merged: Value, source: &Source) -> Loaded {
    finish(Layers::of_merged(merged, &source.file), source)
}

/// The state directory, as well as a broken config still tells it.
pub fn state_dir(source: &Source) -> PathBuf {
    let merged = Layers::read(source).merge();
    merged["daemon"]["state_dir"]
        .as_str()
        .map_or_else(default_state_dir, Into::into)
}

impl Loaded {
    pub fn into_desired(self) -> anyhow::Result<Desired> {
        self.desired.ok_or_else(|| self.diagnostics.refusal())
    }

    /// Where the value at `key` is written, if any layer has it.
    pub fn origin(&self, key: &[impl AsRef<str>]) -> Option<Place> {
        self.layers.origin(&key::of(key))
    }

    /// Adds what was found out later about the value at `key`.
    pub fn report(&mut self, key: &[String], message: String, error: bool) {
        let mut problems = Problems::default();
        problems.add(error, key, message);
        self.diagnostics.0.extend(self.layers.diagnose(problems));
    }

    /// [`Self::merged`], as if the config stood at `file`.
    pub fn moved_to(&self, file: &Path) -> Value {
        self.layers
            .moved(self.merged.clone(), file.parent().unwrap_or(file))
    }
}

fn finish(mut layers: Layers, source: &Source) -> Loaded {
    let mut problems = Problems::default();
    let mut merged = layers.merge();
    inline::refuse(&mut layers, &mut merged, &mut problems);
    let mut files = layers.files.clone();
    let (mut desired, mut skills) = (None, BTreeMap::new());
    // With a layer missing or garbled, all that it declares would be reported as missing too.
    if layers.faults.is_empty() {
        let config = shape::typed(&merged, &mut problems);
        let (resolved, enabled) =
            resolve::resolve(&config, source, &layers.globs, &mut files, &mut problems);
        desired = Some(resolved);
        skills = enabled;
    } else {
        // Nor can its secrets be told from the rest.
        merged = Value::Null;
    }
    let diagnostics = layers.diagnostics(problems);
    let desired = desired.filter(|_| !diagnostics.has_errors());
    Loaded {
        desired,
        merged,
        files,
        globs: layers.globs.clone(),
        diagnostics,
        skills,
        layers,
    }
}

fn default_state_dir() -> PathBuf {
    let of_systemd = env::var_os("STATE_DIRECTORY").and_then(|dirs| env::split_paths(&dirs).next());
    let shared = || xdg("XDG_STATE_HOME", ".local/state").unwrap_or_else(|| "/var/lib".into());
    of_systemd
        .filter(|dir| dir.is_absolute())
        .unwrap_or_else(|| shared().join("nonnaclaw"))
}

fn xdg(variable: &str, under_home: &str) -> Option<PathBuf> {
    let given = env::var_os(variable)
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute());
    given.or_else(|| Some(env::home_dir()?.join(under_home)))
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}
