//! What the config commands share to load a config.

use std::path::Path;

use anyhow::Result;

use crate::{
    cli::global::Global,
    config::{self, Loaded, Source, desired::Desired},
};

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
