//! What the config commands share to load a config.

use std::path::Path;

use anyhow::Result;

use crate::{
    cli::global::Global,
    config::{self, Loaded, Source, desired::Desired},
};

/// Shown in place of a file and line, for a value that no layer sets.
pub const DEFAULT_ORIGIN: &str = "default";

/// The config in `file`, or else the one that the global options name. No secret is read from it.
pub fn source_for(global: &Global, file: Option<&Path>) -> Source {
    Source {
        file: config::locate(file.or(global.config.as_deref())),
        ..global.source()
    }
}

/// Takes the result out of `loaded`, or fails if the config is invalid. Afterwards `loaded` can
/// still say where each key is written.
pub fn take_desired(loaded: &mut Loaded) -> Result<Desired> {
    loaded
        .desired
        .take()
        .ok_or_else(|| loaded.diagnostics.to_error())
}

/// Where the value at `key` is written.
pub fn origin_of(loaded: &Loaded, key: &[String]) -> String {
    match loaded.origin(key) {
        Some(place) => place.to_string(),
        None => DEFAULT_ORIGIN.into(),
    }
}
