//! Configs for unit tests.

use std::{fs, sync::Arc};

use super::{Source, desired::Desired, load};

/// Resolves a config that is given as TOML, and panics if it is not valid. No secret is read.
pub fn desired(toml: &str) -> Arc<Desired> {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("config.toml");
    fs::write(&file, toml).unwrap();
    let source = Source {
        file,
        set: vec!["daemon.state_dir=state".into()],
        read_secrets: false,
    };
    Arc::new(load(&source).into_desired().unwrap())
}
