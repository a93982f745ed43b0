//! Which directory entries decide where a path leads.

use std::{
    collections::HashSet,
    fs,
    path::{Component, Path, PathBuf},
};

/// Ends the search in a loop of symlinks.
const MAX_STEPS: usize = 1000;

/// Resolves `path` one component at a time, and returns where it leads, if that exists.
///
/// Each entry whose change would change the answer is added to `entries`: every symlink on the way,
/// and either the final entry or the first one that is missing.
pub fn trace(path: &Path, entries: &mut HashSet<PathBuf>) -> Option<PathBuf> {
    let mut remaining = Vec::new();
    push_components(&mut remaining, path);
    let mut resolved = PathBuf::new();
    for _ in 0..MAX_STEPS {
        let Some(component) = remaining.pop() else {
            entries.insert(resolved.clone());
            return Some(resolved);
        };
        if component.as_os_str() == Component::ParentDir.as_os_str() {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        if let Ok(target) = fs::read_link(&resolved) {
            entries.insert(resolved.clone());
            resolved.pop();
            push_components(&mut remaining, &target);
        } else if !resolved.exists() {
            entries.insert(resolved);
            return None;
        }
    }
    None
}

/// `path` with the symlinks resolved in as much of it as exists.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|_| match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => real_path(parent).join(name),
            _ => path.into(),
        })
}

/// Pushes the components of `path`, so that its first one is popped first.
fn push_components(stack: &mut Vec<PathBuf>, path: &Path) {
    for component in path.components().rev() {
        stack.push(component.as_os_str().into());
    }
}
