//! Searches a directory tree for what a mount must not expose.
//!
//! Such a thing refuses the mount. But where an agent can write, it is hidden instead, since an
//! agent could otherwise keep a group from ever starting again.

use std::{
    collections::{BTreeSet, VecDeque},
    fs::{self, DirEntry},
    io::ErrorKind,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};

use crate::{platform::user::own_uid, policy::mount::credential_components};

/// A tree with more entries than this takes too long to check at each start of a sandbox.
const MAX_ENTRIES: usize = 1_000_000;

/// Where [`Depth::UpperLevels`] ends.
const MAX_UPPER_ENTRIES: usize = 3000;

/// Each hidden path is a mount. With more than this, the directories that hold them are hidden.
const MAX_HIDDEN: usize = 100;

/// A runtime must be able to name a hidden path, after a prefix of its own.
const MAX_PATH_BYTES: usize = 2048;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    FirstLevel,
    /// As many of the upper levels as can be searched in a moment.
    UpperLevels,
    WholeTree,
}

/// A path that a group or a skill can write.
pub struct WritableTree {
    pub path: PathBuf,
    /// Another mount shows it too, so it can change while a sandbox with that mount starts.
    pub is_shared: bool,
}

struct Scan<'a> {
    root: &'a Path,
    writable: &'a [WritableTree],
    hidden: BTreeSet<PathBuf>,
}

/// Looks for credentials and sockets, and returns the paths to hide, none of them inside another.
/// A socket can be used even through a read-only mount.
pub fn scan(root: &Path, depth: Depth, writable: &[WritableTree]) -> Result<Vec<PathBuf>> {
    let root_type = fs::metadata(root)?.file_type();
    ensure!(!root_type.is_socket(), "it is a socket");

    let mut scan = Scan {
        root,
        writable,
        hidden: BTreeSet::new(),
    };
    let mut directories = VecDeque::from([root.to_owned()]);
    // What agents make is counted apart, so that it cannot have the rest refused.
    let mut writable_entries = 0;
    let mut other_entries = 0;
    while let Some(directory) = directories.pop_front() {
        if depth == Depth::UpperLevels && writable_entries + other_entries > MAX_UPPER_ENTRIES {
            break;
        }
        let entry_count = match scan.writable_tree(&directory) {
            Some(_) => &mut writable_entries,
            None => &mut other_entries,
        };
        for entry in scan.list(&directory) {
            *entry_count += 1;
            if *entry_count > MAX_ENTRIES {
                ensure!(
                    scan.hide(&directory, 0),
                    "it holds more than {MAX_ENTRIES} files; mount a smaller part"
                );
                break;
            }
            if scan.check(&directory, &entry)? && depth != Depth::FirstLevel {
                directories.push_back(directory.join(entry.file_name()));
            }
        }
    }
    Ok(scan.into_hidden())
}

impl Scan<'_> {
    /// An agent can open again a directory that it has closed, so such a one is hidden.
    fn list(&mut self, directory: &Path) -> impl Iterator<Item = DirEntry> + use<> {
        // With the dot, this also fails where the entries could be listed but not reached.
        let listing = fs::read_dir(directory.join("."));
        if let Err(error) = &listing
            && error.kind() == ErrorKind::PermissionDenied
            && fs::metadata(directory).is_ok_and(|metadata| metadata.uid() == own_uid())
        {
            self.hide(directory, 0);
        }
        listing.into_iter().flatten().flatten()
    }

    /// Returns whether the entry is a directory that has to be searched.
    fn check(&mut self, directory: &Path, entry: &DirEntry) -> Result<bool> {
        let Ok(file_type) = entry.file_type() else {
            // It has been removed since it was listed.
            return Ok(false);
        };
        if let Some(components) = credential_components(directory, &entry.file_name()) {
            let path = directory.join(entry.file_name());
            // All of `.config` is hidden for `.config/gh`, or an agent could rename it.
            if !self.hide(&path, components - 1) {
                bail!("it would expose {}", path.display());
            }
            return Ok(false);
        }
        if file_type.is_socket() {
            let path = directory.join(entry.file_name());
            if !self.hide(&path, 0) {
                bail!("it would expose the socket {}", path.display());
            }
        }
        let is_too_deep = directory.as_os_str().len() > MAX_PATH_BYTES;
        Ok(file_type.is_dir() && !(is_too_deep && self.hide(directory, 0)))
    }

    /// Hides `path`, or the directory that is `levels_up` above it. Returns false if no agent can
    /// write there.
    fn hide(&mut self, path: &Path, levels_up: usize) -> bool {
        let Some(tree) = self.writable_tree(path) else {
            return false;
        };
        let below = path.ancestors().take_while(|path| *path != tree.path);
        // A sandbox cannot rename what is hidden from it, but it can rename a directory above that.
        let levels_up = if tree.is_shared {
            usize::MAX
        } else {
            levels_up
        };
        let mut chosen = below.take(levels_up.saturating_add(1)).last();
        // Nothing can be mounted on a symlink, so what it leads to is hidden.
        let target = fs::read_link(path).and_then(|_| path.canonicalize());
        if let Ok(target) = &target {
            self.hide(target, 0);
        }
        if chosen.is_some_and(Path::is_symlink) {
            return true;
        }
        while let Some(path) = chosen.filter(|path| !is_plain(path)) {
            chosen = path.parent();
        }
        let chosen = chosen.filter(|path| path.starts_with(self.root));
        let chosen = chosen.map_or_else(|| self.top_of(path), PathBuf::from);
        self.hidden.insert(chosen);
        true
    }

    /// The writable tree that holds `path`, if `path` is a part of this mount.
    fn writable_tree(&self, path: &Path) -> Option<&WritableTree> {
        let mut trees = self.writable.iter();
        trees.find(|tree| path.starts_with(&tree.path) && path.starts_with(self.root))
    }

    fn top_of(&self, path: &Path) -> PathBuf {
        let tree = self.writable_tree(path).map(|tree| tree.path.as_path());
        tree.unwrap_or(self.root).to_owned()
    }

    /// Replaces the deepest paths by their directories until few enough are left.
    fn into_hidden(self) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.hidden);
        loop {
            paths.dedup_by(|later, earlier| later.starts_with(earlier));
            if paths.len() <= MAX_HIDDEN {
                return paths;
            }
            let depth_of = |path: &PathBuf| path.components().count();
            let deepest = paths.iter().map(depth_of).max();
            for path in &mut paths {
                if Some(depth_of(path)) == deepest {
                    path.pop();
                }
            }
        }
    }
}

/// Whether a runtime can be given this path.
fn is_plain(path: &Path) -> bool {
    path.to_str()
        .is_some_and(|text| !text.contains(char::is_control))
}

#[cfg(test)]
mod tests {
    use std::os::unix::{fs::symlink, net::UnixListener};

    use super::*;

    /// What is hidden in a writable mount that has these directories and whatever `add` makes.
    fn hidden(directories: &[&str], is_shared: bool, add: impl Fn(&Path)) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for directory in directories {
            fs::create_dir_all(root.join(directory)).unwrap();
        }
        add(&root);
        assert!(scan(&root, Depth::WholeTree, &[]).is_err());
        let tree = WritableTree {
            path: root.clone(),
            is_shared,
        };
        let paths = scan(&root, Depth::WholeTree, &[tree]).unwrap();
        let relative = |path: &PathBuf| path.strip_prefix(&root).unwrap().display().to_string();
        paths.iter().map(relative).collect()
    }

    #[test]
    fn what_refuses_another_mount_is_hidden_in_a_writable_one() {
        let directories = ["a/.docker/.ssh", "a/.config/gh", "keys", "odd/\n/.aws"];
        let found = hidden(&directories, false, |root| {
            UnixListener::bind(root.join("a/socket")).unwrap();
            symlink("keys", root.join(".ssh")).unwrap();
            symlink("/", root.join(".kube")).unwrap();
        });
        assert_eq!(found, ["a/.config", "a/.docker", "a/socket", "keys", "odd"]);
    }

    #[test]
    fn a_shared_mount_hides_its_whole_entry_so_that_nobody_can_move_it() {
        assert_eq!(hidden(&["a/b/.ssh", "c"], true, |_| ()), ["a"]);
    }

    #[test]
    fn a_great_many_paths_are_hidden_by_their_directory() {
        let found = hidden(&[".aws"], false, |root| {
            for number in 0..=MAX_HIDDEN {
                fs::create_dir_all(root.join(format!("many/{number}/.ssh"))).unwrap();
            }
        });
        assert_eq!(found, [".aws", "many"]);
    }
}
