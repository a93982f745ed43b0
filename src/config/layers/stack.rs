//! The layers that have been read, and which of them wins for a key.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{layer::Layer, parse::read_text};
use crate::config::{
    diagnostics::Position,
    key::{self, Key},
    problem::EntryPart,
};

/// Further syntax errors in one file most likely follow from the earlier ones.
const MAX_SYNTAX_ERRORS: usize = 20;

#[derive(Default)]
pub struct Layers {
    /// In the order in which they were read, which puts the manifests last.
    pub all: Vec<Layer>,
    /// The index in `all` at which the manifests start, once they are being read.
    first_manifest: Option<usize>,
    /// Every file that was read or looked for.
    pub files: Vec<PathBuf>,
    /// The globs among the includes, made absolute.
    pub globs: Vec<PathBuf>,
    pub errors: Vec<ReadError>,
}

/// Something that kept a layer from being read.
pub struct ReadError {
    /// The index of the layer to point into.
    pub layer: usize,
    pub location: Location,
    pub message: String,
    pub fix: String,
}

/// A position in a layer.
pub enum Location {
    Key(Key),
    Bytes(Range<usize>),
}

impl Location {
    pub const START: Self = Self::Bytes(0..0);
}

impl Layers {
    /// Adds a layer, and returns its index.
    pub(super) fn add(&mut self, layer: Layer) -> usize {
        self.all.push(layer);
        self.all.len() - 1
    }

    /// Adds a file's text as a layer whose keys are under `root`, and returns its index. At most
    /// one syntax error is recorded for each line.
    pub(super) fn parse_and_add(&mut self, file: &Path, text: String, root: Key) -> usize {
        let (layer, mut errors) = Layer::parse(file, text, root);
        errors.truncate(MAX_SYNTAX_ERRORS);
        errors.sort_by_key(|error| error.span.start);
        errors.dedup_by_key(|error| layer.place_of_bytes(error.span.clone()).line);
        let index = self.add(layer);
        for error in errors {
            let fix = if error.message.starts_with("duplicate key") {
                "this file already has that key or table; change it there, and remove it here"
            } else if error.message.starts_with("unclosed") {
                "add the closing bracket"
            } else {
                "correct the syntax here; text goes in quotes"
            };
            self.add_error(index, Location::Bytes(error.span), error.message, fix);
        }
        index
    }

    /// Records why a layer could not be read, and adds an empty layer for the error to point into.
    pub(super) fn add_unreadable(&mut self, name: &Path, message: impl Into<String>, fix: &str) {
        let (empty, _) = Layer::parse(name, String::new(), Key::new());
        let index = self.add(empty);
        self.add_error(index, Location::START, message, fix);
    }

    pub(super) fn add_error(
        &mut self,
        layer: usize,
        location: Location,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.errors.push(ReadError {
            layer,
            location,
            message: message.into(),
            fix: fix.into(),
        });
    }

    /// Makes the layers that are added from now on rank below all the others.
    pub(super) fn start_manifests(&mut self) {
        self.first_manifest = Some(self.all.len());
    }

    /// Reads a file's text, and records the file in [`Self::files`].
    pub(super) fn read_file(&mut self, file: &Path) -> Result<String, String> {
        self.files.push(file.into());
        let name = file.display();
        let text = read_text(file).map_err(|error| format!("cannot read {name}: {error}"))?;
        if text.trim().is_empty() {
            return Err(format!("{name} is empty, as if half-written"));
        }
        Ok(text)
    }

    /// The indexes of the layers, starting with the one that wins over all others.
    pub(super) fn highest_first(&self) -> impl DoubleEndedIterator<Item = usize> {
        let first_manifest = self.first_manifest.unwrap_or(self.all.len());
        let manifests = first_manifest..self.all.len();
        (0..first_manifest).rev().chain(manifests)
    }

    /// The index of the highest layer that has `key`, and the value there.
    pub(super) fn highest_with(&self, key: &[String]) -> Option<(usize, &Value)> {
        self.highest_first().find_map(|index| {
            let value = key::get(&self.all[index].value, key)?;
            Some((index, value))
        })
    }

    /// Whether the value that wins at `key` is a manifest's.
    pub(super) fn is_from_manifest(&self, key: &[String]) -> bool {
        let winner = self.highest_with(key).zip(self.first_manifest);
        winner.is_some_and(|((index, _), first_manifest)| index >= first_manifest)
    }

    /// Where the value that wins at `key` is written.
    pub fn origin(&self, key: &[String]) -> Option<Position> {
        let (index, _) = self.highest_with(key)?;
        Some(self.all[index].place_of_key(key, EntryPart::Value))
    }
}
