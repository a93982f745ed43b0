//! What must be watched to notice a change of the config.

use std::{
    collections::HashSet,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use glob::Pattern;

use crate::{
    config::{Loaded, registered},
    domain::names::is_glob,
    platform::symlinks::trace,
};

/// One particular folder. If it is removed and made again, the new one is a different folder.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Folder {
    pub path: PathBuf,
    inode: u64,
    /// A folder that is made again may get its old inode back, so its creation time is needed too.
    /// Not every file system records one.
    created_at: Option<SystemTime>,
}

impl Folder {
    /// The folder that is at `path` now, if there is one.
    fn at(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self {
            path: path.to_owned(),
            inode: metadata.ino(),
            created_at: metadata.created().ok(),
        })
    }

    /// Whether this folder is sure to compare unequal to one that replaces it.
    pub fn has_certain_identity(&self) -> bool {
        self.created_at.is_some()
    }
}

#[derive(Default)]
pub struct WatchList {
    /// The config's files, and the symlinks that lead to them.
    pub paths: HashSet<PathBuf>,
    /// A new entry that matches one of these may belong to the config.
    pub patterns: Vec<Pattern>,
    /// The folders in which all of these are.
    pub folders: HashSet<Folder>,
}

impl WatchList {
    pub fn of(loaded: &Loaded) -> Self {
        let mut list = Self::default();
        for file in &loaded.files {
            // Only the daemon writes this file, and its folder is never quiet.
            if !file.ends_with(registered::FILE) {
                trace(file, &mut list.paths);
            }
        }
        for glob in &loaded.globs {
            for level in glob.ancestors() {
                if is_glob(&level.to_string_lossy()) {
                    list.add_glob_level(level);
                }
            }
        }
        let parents: HashSet<&Path> = list.paths.iter().filter_map(|path| path.parent()).collect();
        let folders = parents.into_iter().filter_map(Folder::at);
        list.folders.extend(folders);
        list
    }

    /// Watches for the last component of `level` in every folder that the components before it
    /// match.
    fn add_glob_level(&mut self, level: &Path) {
        let Some(parent) = level.parent() else {
            return;
        };
        let Some(name) = level.file_name() else {
            return;
        };
        let name = name.to_string_lossy().replace("**", "*");

        // The parent itself is included so that its creation is noticed, should it not exist yet.
        let mut folders = vec![parent.to_owned()];
        if let Ok(matches) = glob::glob(&parent.to_string_lossy()) {
            folders.extend(matches.flatten());
        }
        for folder in folders {
            let Some(real_folder) = trace(&folder, &mut self.paths) else {
                continue;
            };
            let escaped = Pattern::escape(&real_folder.to_string_lossy());
            if let Ok(pattern) = Pattern::new(&format!("{escaped}/{name}")) {
                self.patterns.push(pattern);
            }
            self.folders.extend(Folder::at(&real_folder));
        }
    }
}
