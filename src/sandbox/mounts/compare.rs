//! Compares paths that may have symlinks in them.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use crate::platform::symlinks::trace;

/// The real paths among `paths` that lie below `outer`.
pub fn existing_inside(paths: &[PathBuf], outer: &Path) -> impl Iterator<Item = PathBuf> {
    let real_paths = paths.iter().filter_map(|path| path.canonicalize().ok());
    real_paths.filter(move |path| path.starts_with(outer) && path != outer)
}

/// The first of `paths` that is `outer` or lies in it.
pub fn first_inside<'a>(paths: &'a [PathBuf], outer: &Path) -> Option<&'a PathBuf> {
    paths.iter().find(|path| path.starts_with(outer))
}

/// The first of `paths` that is `inner` or contains it.
pub fn first_containing<'a>(paths: &'a [PathBuf], inner: &Path) -> Option<&'a PathBuf> {
    paths.iter().find(|path| inner.starts_with(path))
}

/// The directories in which a change could make `path` lead somewhere else.
pub fn directories_on_the_way(path: &Path) -> Vec<PathBuf> {
    let mut entries = HashSet::new();
    trace(path, &mut entries);
    let parents_of_entries = entries.iter().filter_map(|entry| entry.parent());
    let mut directories: Vec<_> = parents_of_entries.map(PathBuf::from).collect();
    let ancestors = path.ancestors().skip(1);
    directories.extend(ancestors.filter_map(|ancestor| ancestor.canonicalize().ok()));
    directories
}

/// Each path in up to three forms: as it is given, with the symlinks of its parent resolved, and
/// with all symlinks resolved.
pub fn with_aliases<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let mut aliases = Vec::new();
    for path in paths {
        aliases.push(path.clone());
        aliases.extend(with_real_parent(path));
        aliases.extend(path.canonicalize().ok());
    }
    aliases
}

fn with_real_parent(path: &Path) -> Option<PathBuf> {
    let parent = path.parent()?.canonicalize().ok()?;
    Some(parent.join(path.file_name()?))
}
