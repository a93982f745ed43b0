//! Which directory entries decide where a path leads.

use std::{
    collections::HashSet,
    fs,
    path::{Component, Path, PathBuf},
};

/// Resolves `path` step by step, noting each entry whose change would change what it names: every
/// symlink on the way, and its end or the first part that is missing. Returns where it leads.
pub fn trace(path: &Path, entries: &mut HashSet<PathBuf>) -> Option<PathBuf> {
    let mut rest: Vec<PathBuf> = path
        .components()
        .rev()
        .map(|part| part.as_os_str().into())
        .collect();
    let mut at = PathBuf::new();
    for _ in 0..1000 {
        let Some(part) = rest.pop() else {
            entries.insert(at.clone());
            return Some(at);
        };
        if part.components().next() == Some(Component::ParentDir) {
            at.pop();
            continue;
        }
        at.push(part);
        if let Ok(target) = fs::read_link(&at) {
            entries.insert(at.clone());
            at.pop();
            rest.extend(
                target
                    .components()
                    .rev()
                    .map(|part| part.as_os_str().into()),
            );
        } else if !at.exists() {
            entries.insert(at);
            break;
        }
    }
    None
}
