//! Gathers the layers, lowest first: manifests, the file, its includes, variables and `--set`.

mod assign;
mod layer;
mod merge;
mod original;
mod parse;

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use indexmap::IndexSet;
use serde_json::{Value, json};

use self::layer::{Layer, Syntax};
pub use self::parse::read;
use super::{
    Source, absolute,
    diagnostics::{Diagnostic, Diagnostics, Place, Severity},
    inline::masked,
    key::{
        Key, {self},
    },
    manifest,
    problem::{Problems, did_you_mean},
};
use crate::domain::names::is_glob;

const MAX_FILES: usize = 2000;
const MAX_INCLUDE_DEPTH: usize = 16;
/// Past this many in one file, the rest are most likely echoes.
const MAX_SYNTAX_FAULTS: usize = 20;

#[derive(Default)]
pub struct Layers {
    /// In the order read, which puts manifests last.
    pub all: Vec<Layer>,
    /// How many layers are not manifests.
    declared: usize,
    pub files: Vec<PathBuf>,
    pub globs: Vec<PathBuf>,
    /// What kept a layer from being read.
    pub faults: Vec<Fault>,
}

pub struct Fault {
    layer: usize,
    at: At,
    message: String,
    fix: String,
}

enum At {
    Key(Key),
    Span(Range<usize>),
}

impl Layers {
    pub fn read(source: &Source) -> Self {
        let (mut layers, file) = (Self::default(), absolute(&source.file));
        if let Err(why) = layers.file(&file, &mut vec![]) {
            layers
                .all
                .push(Layer::parse(&file, String::new(), vec![]).0);
            layers.fault(
                0,
                At::Span(0..0),
                why,
                "name a config with -c, or write one with `nonnaclaw init`",
            );
        } else if layers.faults.is_empty()
            && layers.all.iter().all(|layer| layer.value == json!({}))
        {
            // It may be half-written, and applying it would stop everything.
            layers.fault(
                0,
                At::Span(0..0),
                "the config has no keys".into(),
                "see config.example.toml",
            );
        }
        layers.assignments(&source.set);
        layers.manifests();
        layers
    }

    /// One layer that is complete as it is.
    pub fn of_merged(merged: Value, file: &Path) -> Self {
        let dir = file.parent().map(Into::into);
        let layer = Layer::new(
            "the merged config".into(),
            dir,
            String::new(),
            Syntax::Json,
            vec![],
            merged,
        );
        Self {
            all: vec![layer],
            declared: 1,
            ..Self::default()
        }
    }

    /// A config of one skill, which says only where it is from.
    pub fn of_manifest(skill: &str, from: &str) -> Self {
        let (root, here) = (
            key::of(&["skills", skill, "from"]),
            Some(absolute(Path::new("."))),
        );
        let layer = Layer::new(
            from.into(),
            here,
            String::new(),
            Syntax::Json,
            root,
            from.into(),
        );
        let mut layers = Self {
            all: vec![layer],
            ..Self::default()
        };
        layers.manifests();
        layers
    }

    fn fault(&mut self, layer: usize, at: At, message: String, fix: impl Into<String>) {
        self.faults.push(Fault {
            layer,
            at,
            message,
            fix: fix.into(),
        });
    }

    fn text_of(&mut self, file: &Path) -> Result<String, String> {
        self.files.push(file.into());
        match read(file) {
            Ok(text) if text.trim().is_empty() => {
                Err(format!("{} is empty, as if half-written", file.display()))
            }
            text => text.map_err(|error| format!("cannot read {}: {error}", file.display())),
        }
    }

    fn push(&mut self, file: &Path, text: String, root: Key) -> usize {
        let at = self.all.len();
        let (layer, mut faults) = Layer::parse(file, text, root);
        faults.truncate(MAX_SYNTAX_FAULTS);
        faults.sort_by_key(|(span, _)| span.start);
        faults.dedup_by_key(|(span, _)| layer.place(span.clone()).line);
        self.all.push(layer);
        for (span, message) in faults {
            self.fault(
                at,
                At::Span(span),
                message,
                "correct the syntax here; text goes in quotes",
            );
        }
        at
    }

    /// Reads a file and its includes. `chain` holds the real paths of those that include it.
    fn file(&mut self, file: &Path, chain: &mut Vec<PathBuf>) -> Result<(), String> {
        let real = file.canonicalize().unwrap_or_else(|_| file.into());
        if chain.contains(&real) {
            let names: Vec<_> = chain
                .iter()
                .chain([&real])
                .map(|file| file.display().to_string())
                .collect();
            return Err(format!("the includes form a cycle: {}", names.join(" -> ")));
        } else if chain.len() > MAX_INCLUDE_DEPTH {
            return Err(format!(
                "includes are nested deeper than the limit of {MAX_INCLUDE_DEPTH}"
            ));
        } else if self.files.len() >= MAX_FILES {
            return Err(format!(
                "the config has more files than the limit of {MAX_FILES}"
            ));
        }
        let text = self.text_of(file)?;
        let layer = self.push(file, text, vec![]);
        let include = self.all[layer]
            .value
            .as_object_mut()
            .and_then(|keys| keys.shift_remove("include"));
        let Ok(patterns) = include.map_or(Ok(vec![]), serde_json::from_value::<Vec<String>>) else {
            let (at, fix) = (
                At::Key(key::of(&["include"])),
                "write include = [\"conf.d/*.toml\"]",
            );
            self.fault(layer, at, "expected a list of paths".into(), fix);
            return Ok(());
        };
        chain.push(real);
        for (index, pattern) in patterns.iter().enumerate() {
            let files = self.expand(file.parent().unwrap_or(file), pattern);
            if let Err(why) =
                files.and_then(|files| files.iter().try_for_each(|file| self.file(file, chain)))
            {
                let at = At::Key(key::of(&["include", &index.to_string()]));
                self.fault(layer, at, why, "correct that file, or stop including it");
            }
        }
        chain.pop();
        Ok(())
    }

    /// The files that an include names, sorted.
    fn expand(&mut self, dir: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
        if !is_glob(pattern) {
            return Ok(vec![merge::path_from(dir, pattern)]);
        }
        let glob = merge::path_from(
            Path::new(&glob::Pattern::escape(&dir.to_string_lossy())),
            pattern,
        );
        // Editors keep their lock and swap files under names that start with a dot.
        let options = glob::MatchOptions {
            require_literal_leading_dot: true,
            ..glob::MatchOptions::new()
        };
        let found = glob::glob_with(&glob.to_string_lossy(), options)
            .map_err(|error| format!("not a glob: {error}"))?;
        self.globs.push(glob);
        found
            .take(MAX_FILES)
            .map(|file| file.map_err(|error| error.to_string()))
            .collect()
    }

    fn manifests(&mut self) {
        self.declared = self.all.len();
        let keys: IndexSet<_> = self
            .all
            .iter()
            .flat_map(|layer| key::matching(&layer.value, "skills.*.from"))
            .collect();
        for key in keys {
            let enabled = self
                .top(&key::join(&key[..2], &["enable"]))
                .is_none_or(|(_, value)| value != false);
            let Some((layer, Value::String(from))) = self.top(&key).filter(|_| enabled) else {
                continue;
            };
            let (from, dir) = (
                from.clone(),
                self.all[layer].dir.clone().unwrap_or_default(),
            );
            if let Err((why, fix)) = self.manifest(&from, &dir, key[..2].into()) {
                self.fault(layer, At::Key(key), why, fix);
            }
        }
    }

    fn manifest(&mut self, from: &str, base: &Path, root: Key) -> Result<(), (String, String)> {
        if let Some(name) = from.strip_prefix(manifest::BUILTIN) {
            let text = manifest::preset_file(name, "skill.toml").ok_or_else(|| {
                let all = || format!("use one of {}", manifest::presets().join(", "));
                (
                    format!("there is no preset `{name}`"),
                    did_you_mean(name, manifest::presets()).unwrap_or_else(all),
                )
            })?;
            self.push(Path::new(from), text.into(), root);
            return Ok(());
        }
        let dir = merge::path_from(base, from);
        let (ours, theirs) = (dir.join("skill.toml"), dir.join("skill.json"));
        let file = if ours.exists() || !theirs.exists() {
            &ours
        } else {
            &theirs
        };
        self.files.push(if *file == ours {
            theirs.clone()
        } else {
            ours.clone()
        });
        let fix = "name a directory that holds skill.toml or skill.json, or \"builtin:NAME\"";
        let text = self.text_of(file).map_err(|why| (why, fix.into()))?;
        let (faults, layer) = (self.faults.len(), self.push(file, text, root.clone()));
        let Some(keys) = key::get_mut(&mut self.all[layer].value, &root) else {
            return Ok(());
        };
        if *file == theirs && faults == self.faults.len() {
            let unfit = |error| {
                (
                    format!("{} is not a manifest: {error}", file.display()),
                    "correct it".into(),
                )
            };
            *keys = original::translate(keys.take()).map_err(unfit)?;
        }
        if let Some(keys) = keys.as_object_mut() {
            keys.entry("cwd").or_insert(".".into());
        }
        Ok(())
    }

    /// The layers, highest first.
    fn downwards(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.declared)
            .rev()
            .chain(self.declared..self.all.len())
    }

    /// The highest layer that has `key`, and its value there.
    fn top(&self, key: &[String]) -> Option<(usize, &Value)> {
        self.downwards()
            .find_map(|layer| Some((layer, key::get(&self.all[layer].value, key)?)))
    }

    pub fn origin(&self, key: &[String]) -> Option<Place> {
        Some(self.all[self.top(key)?.0].place_of(key, false))
    }

    /// Every fault and every problem, each at its line.
    pub fn diagnostics(&self, problems: Problems) -> Diagnostics {
        let faults = self.faults.iter().map(
            |Fault {
                 layer,
                 at,
                 message,
                 fix,
             }| {
                let (place, key) = match at {
                    At::Key(key) => (self.all[*layer].place_of(key, false), key::dotted(key)),
                    At::Span(span) => (self.all[*layer].place(span.clone()), String::new()),
                };
                let (key, message, fix) = (masked(&key), masked(message), Some(masked(fix)));
                Diagnostic {
                    severity: Severity::Error,
                    place,
                    key,
                    message,
                    fix,
                }
            },
        );
        let mut all: Vec<_> = faults.chain(self.diagnose(problems)).collect();
        all.sort_by_cached_key(|Diagnostic { place, .. }| {
            (place.file.clone(), place.line, place.column)
        });
        Diagnostics(all)
    }

    pub fn diagnose(&self, problems: Problems) -> impl Iterator<Item = Diagnostic> {
        problems.into_causes().map(|problem| {
            let nearest = || {
                (1..=problem.key.len())
                    .rev()
                    .find_map(|depth| Some(self.top(&problem.key[..depth])?.0))
            };
            Diagnostic {
                severity: if problem.error {
                    Severity::Error
                } else {
                    Severity::Warning
                },
                place: self.all[problem.layer.or_else(nearest).unwrap_or(0)]
                    .place_of(&problem.key, problem.in_name),
                key: masked(&key::dotted(&problem.key)),
                message: masked(&problem.message),
                fix: problem.fix.as_deref().map(masked),
            }
        })
    }
}
