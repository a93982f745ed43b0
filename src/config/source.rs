//! Where a config comes from, and how its main file is found.

use std::path::{Path, PathBuf};

use super::paths::{absolute, xdg_dir};

const FILE_NAME: &str = "config.toml";

/// Where a config comes from.
#[derive(Debug, Clone)]
pub struct Source {
    pub file: PathBuf,
    /// Each `--set key=value`.
    pub set: Vec<String>,
    /// Whether to read secrets. If not, each secret holds an error in place of its value.
    pub read_secrets: bool,
}

/// The config file to use. The path is absolute and keeps its symlinks, so that one of them can be
/// swapped while the daemon runs.
pub fn locate(given: Option<&Path>) -> PathBuf {
    let file = match given {
        Some(file) => file.into(),
        None => find_in_usual_places().unwrap_or_else(|| FILE_NAME.into()),
    };
    let file = absolute(&file);
    resolve_parent_components(&file).unwrap_or(file)
}

fn find_in_usual_places() -> Option<PathBuf> {
    let dirs = [
        Some(PathBuf::new()),
        xdg_dir("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("nonnaclaw")),
        Some("/etc/nonnaclaw".into()),
    ];
    dirs.into_iter()
        .flatten()
        .map(|dir| dir.join(FILE_NAME))
        .find(|file| file.exists())
}

/// Resolves the path up to its last `..`, and leaves the rest as it is. A config then has the same
/// path from every working directory.
fn resolve_parent_components(file: &Path) -> Option<PathBuf> {
    let start = file.ancestors().find(|ancestor| ancestor.ends_with(".."))?;
    let rest = file.strip_prefix(start).ok()?;
    Some(start.canonicalize().ok()?.join(rest))
}
