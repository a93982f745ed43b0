//! What a skill's container sees of the host's files, all at the host's own paths.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use crate::platform::symlinks::trace;

#[derive(Debug, Default)]
pub struct View {
    /// Real paths, and whether each is writable. The system paths are not among them.
    pub mounts: BTreeMap<PathBuf, bool>,
    /// The system paths, both as they are named and where they really are.
    pub system_paths: Vec<PathBuf>,
    /// What is covered up inside the mounts.
    pub hidden: BTreeSet<PathBuf>,
    /// The symlinks on the way to the mounts.
    pub symlinks: BTreeSet<PathBuf>,
    /// Directories that have to exist, even if nothing in them is mounted.
    pub directories: BTreeSet<PathBuf>,
    /// The mounts that the config names, in its order. A writable one may be a file yet to be made.
    pub named: Vec<PathBuf>,
    /// The writable mounts that are directories yet to be made.
    pub new_directories: BTreeSet<PathBuf>,
    /// The real paths that belong to the skill's own programs.
    pub needed: Vec<PathBuf>,
    /// What the owner should know about the paths that the config mentions.
    pub hints: Vec<String>,
}

impl View {
    /// Whether a real path is writable. Returns `None` if the container does not see it.
    pub fn is_writable(&self, real: &Path) -> Option<bool> {
        real.ancestors().find_map(|path| {
            let is_system = self.system_paths.iter().any(|system| system == path);
            let mounted = self.mounts.get(path).copied();
            mounted.or(is_system.then_some(false))
        })
    }

    pub fn sees(&self, real: &Path) -> bool {
        self.is_writable(real).is_some()
    }

    /// Whether a path, which may have symlinks in it, leads to something that the container sees.
    pub fn reaches(&self, path: &Path) -> bool {
        path.is_absolute() && path.canonicalize().is_ok_and(|real| self.sees(&real))
    }

    /// Mounts `real`, unless a mount around it gives the same access.
    pub(super) fn mount(&mut self, real: &Path, write: bool) {
        let current = self.is_writable(real);
        if current.is_none() || (write && current == Some(false)) {
            self.mounts.insert(real.into(), write);
        }
    }

    /// Makes `path` lead where it does on the host.
    pub(super) fn add_symlinks_of(&mut self, path: &Path) {
        let mut steps = HashSet::new();
        trace(path, &mut steps);
        self.symlinks
            .extend(steps.into_iter().filter(|step| step.is_symlink()));
    }
}
